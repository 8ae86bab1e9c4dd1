target_sources(RelaxCore PRIVATE Clone.cpp Compile.cpp Driver.cpp EarlyUses.cpp Interruption.cpp Output.cpp Pipelines.cpp Registration.cpp SourceLimits.cpp)
