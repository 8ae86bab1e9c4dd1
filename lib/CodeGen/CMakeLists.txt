rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name CodeGen)
target_sources(RelaxCore PRIVATE
  Arithmetic.cpp
  Boxes.cpp
  CheckLowerable.cpp
  Cpu.cpp
  DotProducts.cpp
  EmitDispatches.cpp
  EmitExternal.cpp
  EmitGraph.cpp
  EmitKernel.cpp
  Emitter.cpp
  Library.cpp
  LowerToLLVM.cpp
  Matcher.cpp
  ObjectFile.cpp
  ObjectSymbols.cpp
  Ownership.cpp
  PackedCalls.cpp
  Parts.cpp)
target_link_libraries(RelaxCore PUBLIC pthread)
