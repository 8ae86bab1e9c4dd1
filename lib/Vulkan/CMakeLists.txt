rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name Vulkan)
target_sources(RelaxCore PRIVATE
  AssignKernels.cpp
  BoundLoops.cpp
  Scalars.cpp
  Schedules.cpp
  ShaderEmitter.cpp
  Spirv.cpp)
