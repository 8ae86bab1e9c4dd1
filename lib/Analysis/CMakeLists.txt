target_sources(RelaxCore PRIVATE
  CallGraph.cpp
  KnownElements.cpp
  Stages.cpp
  StructuralEqual.cpp
)
