set(RX_VULKAN_INCLUDE "${LLVM_INSTALL_PREFIX}/vulkan/include")

# From the bottom up.
foreach(directory
    Runtime Text Target Dialect Analysis Rewrite Legalize Transforms Builder Optimize
    Schedule/Loops Schedule/Primitives Schedule/Tiles Schedule/Attention Schedule/Sums
    Schedule/Trace Schedule/Quantize Schedule/Cpu Schedule/Gpu
    CodeGen/Types CodeGen/SPIRV CodeGen/LLVM CodeGen/Linalg Pipelines CAPI)
  add_subdirectory(${directory})
endforeach()
