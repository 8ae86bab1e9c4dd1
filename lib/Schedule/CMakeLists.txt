rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Schedule)
target_sources(RelaxCore PRIVATE
  ApplySchedule.cpp
  ChooseSchedule.cpp
  Contraction.cpp
  CostModel.cpp
  FuseAxes.cpp
  Hint.cpp
  Interchange.cpp
  LaneAnalysis.cpp
  LiftToLoadTime.cpp
  LoopBuilder.cpp
  MergeRows.cpp
  PackPanel.cpp
  PackWeights.cpp
  Parallelize.cpp
  Slice.cpp
  Split.cpp
  Tensorize.cpp
  Transpose.cpp
  VectorMath.cpp
  Vectorize.cpp
  VectorizeReduction.cpp
  Widener.cpp)
