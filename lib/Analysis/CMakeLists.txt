rx_layer(USES Dialect)
