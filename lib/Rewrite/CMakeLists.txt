rx_layer(USES Analysis)
