rx_layer(USES Schedule/Tiles)
