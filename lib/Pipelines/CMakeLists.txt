target_sources(RelaxCore PRIVATE Compile.cpp Driver.cpp EarlyUses.cpp Pipelines.cpp Registration.cpp SourceLimits.cpp)
