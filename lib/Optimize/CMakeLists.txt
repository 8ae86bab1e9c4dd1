rx_layer(PASSES Optimization USES Target Transforms)
