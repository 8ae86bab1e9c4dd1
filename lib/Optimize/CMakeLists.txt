rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Optimization)
target_sources(RelaxCore PRIVATE
  ChannelsLast.cpp
  GraphBuilder.cpp
  LowerPrecision.cpp
  MultiplyBytes.cpp
  StencilKernel.cpp
  UnflattenProducts.cpp
  UnrollWindows.cpp
  Winograd.cpp)
