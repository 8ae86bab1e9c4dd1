rx_layer(PASSES Vulkan USES CodeGen/Types Rewrite Schedule/Primitives)
