target_sources(RelaxCore PRIVATE Compile.cpp Driver.cpp Pipelines.cpp Registration.cpp SourceLimits.cpp)
