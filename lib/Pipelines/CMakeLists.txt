target_sources(RelaxCore PRIVATE Registration.cpp)
