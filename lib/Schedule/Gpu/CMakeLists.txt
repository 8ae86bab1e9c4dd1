rx_layer(PASSES Gpu USES Rewrite Schedule/Primitives)
