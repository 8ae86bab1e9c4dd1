rx_layer(PASSES Generated USES Legalize)
