rx_layer(PASSES CodeGen USES CodeGen/SPIRV Target)
