find_package(Python 3.12 EXACT REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 REQUIRED CONFIG)

pybind11_add_module(native NO_EXTRAS
  BuilderBindings.cpp
  CodeGenBindings.cpp
  ModuleBindings.cpp
  Native.cpp
  OperationBindings.cpp
  RewriteBindings.cpp
  ScheduleBindings.cpp
  TypeBindings.cpp
  ViewBindings.cpp
  VulkanBindings.cpp)
set_source_files_properties(VulkanBindings.cpp PROPERTIES INCLUDE_DIRECTORIES "${RX_VULKAN_INCLUDE}")
set_target_properties(native PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${RX_PYTHON_DIR}")
target_precompile_headers(native PRIVATE Native.h)
rx_compile_by_folder(native)
# PybindAdaptors.h defines static functions that not every file uses.
target_compile_options(native PRIVATE -Wno-unused-function)

# The bindings hold their own copy of MLIR, so libMLIR must not be linked. What that copy lacks
# comes from static archives, named as files to leave out their dependencies.
set(archives MLIROptLib MLIRDebug MLIRObservers MLIRPluginsLib MLIRIRDL MLIRMathTransforms
  MLIRPass MLIRIR MLIRSupport)
list(TRANSFORM archives REPLACE ".+" "$<TARGET_FILE:\\0>")
target_link_libraries(native PRIVATE RelaxCore
  "${Python_SITELIB}/mlir/_mlir_libs/libMLIRPythonCAPI.so.19.1" ${archives} LLVM)
# For its list of Vulkan devices.
target_link_libraries(native PRIVATE relax_runtime ${CMAKE_DL_LIBS})

Python_add_library(fast_call MODULE FastCall.c)
set_target_properties(fast_call PROPERTIES SUFFIX .abi3.so LIBRARY_OUTPUT_DIRECTORY "${RX_PYTHON_DIR}")
target_include_directories(fast_call PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(fast_call SYSTEM PRIVATE "${Python_SITELIB}/numpy/_core/include")
target_compile_options(fast_call PRIVATE -O2 -Wall -Wextra -Werror)
