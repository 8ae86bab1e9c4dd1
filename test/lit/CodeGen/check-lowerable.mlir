// RUN: relax-opt %s --relax-check-lowerable --split-input-file --verify-diagnostics

relax.func @operator(%x: !relax.tensor<[4], f32>) -> !relax.tensor<[4], f32> {
  // expected-error @below {{'relax.exp' should have been lowered before code generation}}
  %y = relax.exp %x : !relax.tensor<[4], f32>
  relax.return %y : !relax.tensor<[4], f32>
}

// -----

!t = !relax.tensor<[4], f32, #relax.vdevice<cuda:0>>
module attributes {relax.vdevices = [#relax.vdevice<cuda:0>]} {
  // expected-error @below {{there is no back end for device kind 'cuda'}}
  relax.func @device(%x: tuple<!t>) -> tuple<!t> {
    relax.return %x : tuple<!t>
  }
}

// -----

tir.prim_func private @rx_elsewhere(%a: out !tir.buffer<[4], f32>)

tir.prim_func @caller(%a: out !tir.buffer<[4], f32>) {
  // expected-error @below {{the external kernel 'rx_elsewhere' must be named like a C function}}
  tir.call @rx_elsewhere(out %a) : !tir.buffer<[4], f32>
  tir.return
}

// -----

tir.prim_func @wide() {
  // expected-error @below {{a kernel cannot compute with values of type i128}}
  %0 = arith.constant 1 : i128
  tir.return
}

// -----

tir.prim_func @foreign_op() {
  %0 = arith.constant 1 : index
  // expected-error @below {{'vector.create_mask' is not supported in a kernel}}
  %1 = vector.create_mask %0 : vector<4xi1>
  tir.return
}
