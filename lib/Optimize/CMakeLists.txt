rx_tablegen_pair(Layout/Interface.td Interface op-interface)
rx_layer(PASSES Optimization USES Target Transforms)
