rx_layer()
