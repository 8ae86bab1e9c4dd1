rx_layer(PASSES Quantize USES Schedule/Tiles Transforms)
