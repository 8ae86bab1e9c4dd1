set(RX_VULKAN_INCLUDE "${LLVM_INSTALL_PREFIX}/vulkan/include")

foreach(directory Dialect Analysis Transforms Legalize Optimize Schedule Vulkan CodeGen Pipelines Runtime CAPI)
  add_subdirectory(${directory})
endforeach()
