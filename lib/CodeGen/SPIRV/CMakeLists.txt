rx_layer(PASSES Vulkan USES CodeGen/Types Schedule/Gpu)
