target_sources(RelaxCore PRIVATE Clone.cpp Compile.cpp Driver.cpp EarlyUses.cpp Interruption.cpp Pipelines.cpp Registration.cpp SourceLimits.cpp)
