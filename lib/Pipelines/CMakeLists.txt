rx_layer(USES CodeGen/Linalg CodeGen/LLVM Optimize Schedule/Cpu Schedule/Quantize Schedule/Sums Schedule/Trace)
