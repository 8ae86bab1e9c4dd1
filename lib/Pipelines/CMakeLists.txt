target_sources(RelaxCore PRIVATE Compile.cpp Driver.cpp Registration.cpp SourceLimits.cpp)
