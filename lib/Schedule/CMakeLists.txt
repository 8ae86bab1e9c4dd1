rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Schedule)
target_sources(RelaxCore PRIVATE
  ApplySchedule.cpp
  ChooseSchedule.cpp
  Contraction.cpp
  CostModel.cpp
  Hint.cpp
  LaneAnalysis.cpp
  LiftToLoadTime.cpp
  LoopBuilder.cpp
  MergeRows.cpp
  PackPanel.cpp
  PackWeights.cpp
  Parallelize.cpp
  Tensorize.cpp
  VectorMath.cpp
  Vectorize.cpp
  VectorizeReduction.cpp
  Widener.cpp)
