module {
  relax.func @main(%x: !relax.tensor<[1, n, 2, 4], f32>) -> !relax.tensor<[1, 2*n, 2, 4], f32> {
    %0 = relax.composite "relax.nn.attention"(%x, %x, %x) {causal_mask = "BottomRight", window_size = 2 : i64} : (!relax.tensor<[1, n, 2, 4], f32>, !relax.tensor<[1, n, 2, 4], f32>, !relax.tensor<[1, n, 2, 4], f32>) -> !relax.tensor<[1, n, 2, 4], f32> {
      %3 = relax.permute_dims %x {axes = array<i64: 0, 2, 1, 3>} : !relax.tensor<[1, n, 2, 4], f32> -> !relax.tensor<[1, 2, n, 4], f32>
      %4 = relax.permute_dims %x {axes = array<i64: 0, 2, 1, 3>} : !relax.tensor<[1, n, 2, 4], f32> -> !relax.tensor<[1, 2, n, 4], f32>
      %5 = relax.permute_dims %x {axes = array<i64: 0, 2, 1, 3>} : !relax.tensor<[1, n, 2, 4], f32> -> !relax.tensor<[1, 2, n, 4], f32>
      %6 = relax.composite "relax.nn.scaled_dot_product_attention"(%3, %4, %5) {causal_offset = #sym.expr<0>, window_size = 2 : i64} : (!relax.tensor<[1, 2, n, 4], f32>, !relax.tensor<[1, 2, n, 4], f32>, !relax.tensor<[1, 2, n, 4], f32>) -> !relax.tensor<[1, 2, n, 4], f32> {
        %8 = relax.shape : !relax.shape<[n, 1]>
        %9 = relax.iota %8 : !relax.shape<[n, 1]> -> !relax.tensor<[n, 1], i64>
        %10 = relax.constant dense<0> : tensor<i64> -> !relax.tensor<[], i64>
        %11 = relax.add %9, %10 : !relax.tensor<[n, 1], i64>, !relax.tensor<[], i64> -> !relax.tensor<[n, 1], i64>
        %12 = relax.shape : !relax.shape<[n]>
        %13 = relax.iota %12 : !relax.shape<[n]> -> !relax.tensor<[n], i64>
        %14 = relax.subtract %11, %13 : !relax.tensor<[n, 1], i64>, !relax.tensor<[n], i64> -> !relax.tensor<[n, n], i64>
        %15 = relax.constant dense<0> : tensor<i64> -> !relax.tensor<[], i64>
        %16 = relax.greater_equal %14, %15 : !relax.tensor<[n, n], i64>, !relax.tensor<[], i64> -> !relax.tensor<[n, n], i1>
        %17 = relax.constant dense<2> : tensor<i64> -> !relax.tensor<[], i64>
        %18 = relax.less %14, %17 : !relax.tensor<[n, n], i64>, !relax.tensor<[], i64> -> !relax.tensor<[n, n], i1>
        %19 = relax.logical_and %16, %18 : !relax.tensor<[n, n], i1>
        %20 = relax.constant dense<0.000000e+00> : tensor<f32> -> !relax.tensor<[], f32>
        %21 = relax.constant dense<0xFF800000> : tensor<f32> -> !relax.tensor<[], f32>
        %22 = relax.where %19, %20, %21 : !relax.tensor<[n, n], i1>, !relax.tensor<[], f32>, !relax.tensor<[], f32> -> !relax.tensor<[n, n], f32>
        %23 = relax.max %22 {axis = array<i64: -1>, keepdims} : !relax.tensor<[n, n], f32> -> !relax.tensor<[n, 1], f32>
        %24 = relax.constant dense<0xFF800000> : tensor<f32> -> !relax.tensor<[], f32>
        %25 = relax.equal %23, %24 : !relax.tensor<[n, 1], f32>, !relax.tensor<[], f32> -> !relax.tensor<[n, 1], i1>
        %26 = relax.permute_dims %4 {axes = array<i64: 0, 1, -1, -2>} : !relax.tensor<[1, 2, n, 4], f32> -> !relax.tensor<[1, 2, 4, n], f32>
        %27 = relax.matmul %3, %26 {out_dtype = f32} : !relax.tensor<[1, 2, n, 4], f32>, !relax.tensor<[1, 2, 4, n], f32> -> !relax.tensor<[1, 2, n, n], f32>
        %28 = relax.constant dense<5.000000e-01> : tensor<f32> -> !relax.tensor<[], f32>
        %29 = relax.multiply %27, %28 : !relax.tensor<[1, 2, n, n], f32>, !relax.tensor<[], f32> -> !relax.tensor<[1, 2, n, n], f32>
        %30 = relax.constant dense<0xFF800000> : tensor<f32> -> !relax.tensor<[], f32>
        %31 = relax.where %19, %29, %30 : !relax.tensor<[n, n], i1>, !relax.tensor<[1, 2, n, n], f32>, !relax.tensor<[], f32> -> !relax.tensor<[1, 2, n, n], f32>
        %32 = relax.softmax %31 {axis = -1 : i64} : !relax.tensor<[1, 2, n, n], f32>
        %33 = relax.matmul %32, %5 : !relax.tensor<[1, 2, n, n], f32>, !relax.tensor<[1, 2, n, 4], f32> -> !relax.tensor<[1, 2, n, 4], f32>
        %34 = relax.constant dense<0.000000e+00> : tensor<f32> -> !relax.tensor<[], f32>
        %35 = relax.where %25, %34, %33 : !relax.tensor<[n, 1], i1>, !relax.tensor<[], f32>, !relax.tensor<[1, 2, n, 4], f32> -> !relax.tensor<[1, 2, n, 4], f32>
        relax.yield %35 : !relax.tensor<[1, 2, n, 4], f32>
      }
      %7 = relax.permute_dims %6 {axes = array<i64: 0, 2, 1, 3>} : !relax.tensor<[1, 2, n, 4], f32> -> !relax.tensor<[1, n, 2, 4], f32>
      relax.yield %7 : !relax.tensor<[1, n, 2, 4], f32>
    }
    %1 = relax.composite "relax.clip"(%0) {max = 5.000000e-01 : f64, min = -5.000000e-01 : f64} : (!relax.tensor<[1, n, 2, 4], f32>) -> !relax.tensor<[1, n, 2, 4], f32> {
      %3 = relax.constant dense<-5.000000e-01> : tensor<f32> -> !relax.tensor<[], f32>
      %4 = relax.maximum %0, %3 : !relax.tensor<[1, n, 2, 4], f32>, !relax.tensor<[], f32> -> !relax.tensor<[1, n, 2, 4], f32>
      %5 = relax.constant dense<5.000000e-01> : tensor<f32> -> !relax.tensor<[], f32>
      %6 = relax.minimum %4, %5 : !relax.tensor<[1, n, 2, 4], f32>, !relax.tensor<[], f32> -> !relax.tensor<[1, n, 2, 4], f32>
      relax.yield %6 : !relax.tensor<[1, n, 2, 4], f32>
    }
    %2 = relax.composite "relax.nn.pad"(%1) {pad_value = 1 : i64, pad_width = [0, 0, 0, #sym.expr<n>, 0, 0, 0, 0]} : (!relax.tensor<[1, n, 2, 4], f32>) -> !relax.tensor<[1, 2*n, 2, 4], f32> {
      %3 = relax.constant dense<1.000000e+00> : tensor<f32> -> !relax.tensor<[], f32>
      %4 = relax.call_tir @pad(%1, %3) : (!relax.tensor<[1, n, 2, 4], f32>, !relax.tensor<[], f32>) -> !relax.tensor<[1, 2*n, 2, 4], f32>
      relax.yield %4 : !relax.tensor<[1, 2*n, 2, 4], f32>
    }
    relax.return %2 : !relax.tensor<[1, 2*n, 2, 4], f32>
  }
  tir.prim_func private @pad(%input0: read !tir.buffer<[1, n, 2, 4], f32>, %input1: read !tir.buffer<[], f32>, %compute: out !tir.buffer<[1, 2*n, 2, 4], f32>) {
    tir.block [%i0 < 1, %i1 < 2*n, %i2 < 2, %i3 < 4] {
      %c0 = arith.constant 0 : index
      %0 = arith.subi %i1, %c0 : index
      %c0_0 = arith.constant 0 : index
      %1 = arith.cmpi sge, %0, %c0_0 : index
      %2 = tir.dim[n]
      %3 = arith.cmpi sgt, %2, %0 : index
      %4 = arith.andi %1, %3 : i1
      %5 = scf.if %4 -> (f32) {
        %6 = tir.load %input0[%i0, %0, %i2, %i3] : !tir.buffer<[1, n, 2, 4], f32>
        scf.yield %6 : f32
      } else {
        %6 = tir.load %input1[] : !tir.buffer<[], f32>
        scf.yield %6 : f32
      }
      tir.store %5, %compute[%i0, %i1, %i2, %i3] : !tir.buffer<[1, 2*n, 2, 4], f32>
    }
    tir.return
  }
}
