rx_layer(PASSES Sum USES Rewrite Schedule/Loops)
