target_sources(RelaxCore PRIVATE
  Arithmetic.cpp
  Elementwise.cpp
  LegalizeOps.cpp
  Movement.cpp
  OperatorKernel.cpp
  Reductions.cpp
  Windows.cpp
)
