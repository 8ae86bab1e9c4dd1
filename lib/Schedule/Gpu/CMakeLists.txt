rx_layer(PASSES Gpu USES Rewrite Schedule/Attention)
