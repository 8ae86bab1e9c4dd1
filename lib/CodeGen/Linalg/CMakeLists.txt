rx_layer(PASSES Linalg USES Analysis)
