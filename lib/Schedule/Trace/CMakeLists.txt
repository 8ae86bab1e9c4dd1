rx_tablegen_pair(TransformOps.td TransformOps op)
rx_layer(PASSES Trace USES Schedule/Tiles Text)
