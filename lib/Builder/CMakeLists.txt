rx_layer(USES Rewrite)
