rx_layer(PASSES Cpu USES Rewrite Schedule/Attention Schedule/Quantize)
