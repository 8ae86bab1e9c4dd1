rx_layer(USES CodeGen/LLVM Optimize Schedule/Cpu Schedule/Sums Schedule/Trace)
