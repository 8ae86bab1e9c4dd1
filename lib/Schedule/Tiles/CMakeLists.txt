rx_layer(USES Schedule/Primitives Target)
