rx_layer(USES CodeGen/LLVM Optimize Schedule/Cpu Schedule/Quantize Schedule/Sums Schedule/Trace)
