# Linked into every compiled library. It sits in the Python package, beside the rest of what that
# link needs.
add_library(relax_runtime STATIC
  Call.c Checks.c Heap.c Instance.c Machine.c Matrices.c Profile.c Stop.c ThreadPool.c Values.c
  Model/Effects.c Model/Features.c Model/Open.c Model/Tensors.c Model/Verify.c)
set_target_properties(relax_runtime PROPERTIES
  C_STANDARD 11 C_VISIBILITY_PRESET hidden ARCHIVE_OUTPUT_DIRECTORY "${RX_PYTHON_DIR}")
target_sources(relax_runtime PRIVATE
  Vulkan/Adapter.c Vulkan/Arena.c Vulkan/Batch.c Vulkan/Device.c Vulkan/Kept.c Vulkan/Loader.c
  Vulkan/Mirrors.c Vulkan/Session.c)
target_include_directories(relax_runtime SYSTEM PRIVATE "${RX_VULKAN_INCLUDE}")
target_compile_definitions(relax_runtime PRIVATE _GNU_SOURCE)
target_compile_options(relax_runtime PRIVATE -O2 -Wall -Wextra -Werror)

file(MAKE_DIRECTORY "${RX_PYTHON_DIR}")
configure_file(relax_runtime.h "${RX_PYTHON_DIR}/relax_runtime.h" COPYONLY)
configure_file(relax_model.h "${RX_PYTHON_DIR}/relax_model.h" COPYONLY)
find_file(RX_BUILTINS "libclang_rt.builtins-${CMAKE_SYSTEM_PROCESSOR}.a" REQUIRED
  PATHS "${LLVM_LIBRARY_DIR}/clang/${LLVM_VERSION_MAJOR}/lib/linux" NO_DEFAULT_PATH)
configure_file("${RX_BUILTINS}" "${RX_PYTHON_DIR}/libclang_rt.builtins.a" COPYONLY)
file(CREATE_LINK "${LLVM_TOOLS_BINARY_DIR}/ld.lld" "${RX_PYTHON_DIR}/ld.lld" SYMBOLIC)

include(AArch64.cmake)
