rx_layer(PASSES Legalize USES Rewrite)
