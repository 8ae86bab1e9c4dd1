rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Optimization)
target_sources(RelaxCore PRIVATE
  ByteKernels.cpp
  ChannelsLast.cpp
  GraphBuilder.cpp
  LowerPrecision.cpp
  MultiplyBytes.cpp
  MultiplyIntegers.cpp
  QuantizedFactor.cpp
  StencilKernel.cpp
  UnflattenProducts.cpp
  UnrollWindows.cpp
  Winograd.cpp)
