target_sources(RelaxCore PRIVATE
  CallGraph.cpp
  Constants.cpp
  KernelEvaluation.cpp
  KnownElements.cpp
  Stages.cpp
  StructuralEqual.cpp
  StructuralHash.cpp
)
