module attributes {relax.external_code = [{contents = "int negate(const float *a, float *b, long n) { for (long i = 0; i < n * 10; ++i) b[i] = -a[i]; return 0; }\0A", kind = "c", name = "negate.c"}], relax.vdevices = [#relax.vdevice<cpu:0>], user.note = "kept"} {
  tir.prim_func private @accumulate(%a: read !tir.buffer<[n, 8], f32>, %b: inout !tir.buffer<[n, 8], f32>) {
    tir.block [%i0 < n, %i1 < 8] {
      %0 = tir.load %b[%i0, %i1] : !tir.buffer<[n, 8], f32>
      %1 = tir.load %a[%i0, %i1] : !tir.buffer<[n, 8], f32>
      %2 = arith.addf %0, %1 : f32
      tir.store %2, %b[%i0, %i1] : !tir.buffer<[n, 8], f32>
    }
    tir.return
  }
  tir.prim_func private @negate(%a: read !tir.buffer<[n, 10], f32>, %b: out !tir.buffer<[n, 10], f32>)
  relax.func impure @main(%x: !relax.tensor<[n, 8], f32>, %state: inout !tir.buffer<[n, 8], f32>) -> !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>> attributes {"user.gr\C3\B6\C3\9Fe" = [1, -0.000000e+00]} {
    %0 = relax.dataflow -> !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>> {
      %6 = relax.hint_on_device %x {device = #relax.vdevice<cpu:0>} : !relax.tensor<[n, 8], f32> -> !relax.tensor<[n, 8], f32, #relax.vdevice<cpu:0>>
      %7 = relax.weight "w" digest "b9a60026c4796125" : !relax.tensor<[8, 10], f32>
      %8 = relax.matmul %6, %7 : !relax.tensor<[n, 8], f32, #relax.vdevice<cpu:0>>, !relax.tensor<[8, 10], f32> -> !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
      %hidden = relax.relu %8 : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
      relax.yield %hidden : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
    }
    tir.call @accumulate(read %x, inout %state) : !relax.tensor<[n, 8], f32>, !tir.buffer<[n, 8], f32>
    %1 = relax.scalar true -> i1
    %2 = relax.constant dense<0> : tensor<i32> -> !relax.tensor<[], i32>
    %3:2 = relax.loop while %1 : i1 carry(%carried = %0 : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>, %carried_0 = %2 : !relax.tensor<[], i32>) {
      %6 = relax.constant dense<1> : tensor<i32> -> !relax.tensor<[], i32>
      %7 = relax.less %carried_0, %6 : !relax.tensor<[], i32>, !relax.tensor<[], i32> -> !relax.tensor<[], i1>
      %8 = relax.add %carried, %carried : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
      %9 = relax.constant dense<1> : tensor<i32> -> !relax.tensor<[], i32>
      %10 = relax.add %carried_0, %9 : !relax.tensor<[], i32>
      relax.yield %7, %8, %10 : !relax.tensor<[], i1>, !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>, !relax.tensor<[], i32>
    }
    %4 = relax.scalar true -> i1
    %5 = relax.if %4 : i1 -> !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>> {
      %6 = relax.call_tir @negate(%3#0) : (!relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>) -> !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
      relax.yield %6 : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
    } else {
      relax.yield %3#0 : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
    }
    relax.return %5 : !relax.tensor<[n, 10], f32, #relax.vdevice<cpu:0>>
  }
}
