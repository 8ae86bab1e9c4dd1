rx_layer(USES Schedule/Loops)
