// RUN: relax-opt %s -split-input-file -verify-diagnostics
// Ops whose parts do not fit together. Many can be written only in the generic syntax.

relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{needs one access mode for each argument}}
  %y = "relax.call"(%x) {callee = @f, access = []} : (!relax.tensor<[4], f32>) -> tuple<>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{a region must end with 'relax.yield'}}
  relax.dataflow {
    llvm.unreachable
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{its regions take no arguments}}
  relax.dataflow {
  ^entry(%a: f32):
    relax.yield
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%go: i1, %b: read !tir.buffer<[4], f32>) -> tuple<> {
  // expected-error @+1 {{a buffer cannot be yielded; use to_tensor}}
  relax.if %go : i1 {
    relax.yield %b : !tir.buffer<[4], f32>
  } else {
    relax.yield %b : !tir.buffer<[4], f32>
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%go: i1) -> tuple<> {
  // expected-error @+1 {{the branches yield 1 and 0 values}}
  relax.if %go : i1 {
    relax.yield %go : i1
  } else {
    relax.yield
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{gives 1 results, not 0}}
  relax.dataflow {
    relax.yield %x : !relax.tensor<[4], f32>
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-error @+1 {{must be a private, pure function without parameters}}
relax.func @f(%x: f32) -> f32 attributes {relax.at_load} {
  relax.return %x : f32
}

// -----
// expected-error @+1 {{'relax.vdevices' must be a module's list of devices}}
module attributes {relax.vdevices = ["cpu"]} {}

// -----
// expected-error @+1 {{cannot have the type 'vector<4xf32>'}}
relax.func @f(%x: vector<4xf32>) -> tuple<> {
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{cannot have a result of type 'index'}}
  %y = relax.call_packed pure "g"() : () -> index
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{needs at least one tensor}}
  %y = relax.concat {axis = 0} : !relax.tensor<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{matmul: out_dtype cannot be bool}}
  %y = relax.matmul %x, %x {out_dtype = i1} : !relax.tensor<[4], f32>, !relax.tensor<[4], f32> -> !relax.tensor<[], i1>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  %y = relax.add %x, %x : !relax.tensor<[4], f32>, !relax.tensor<[4], f32>
  // expected-error @+1 {{expected '->' and the result type}}
  relax.print ""()
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%b: read !tir.buffer<[4], f32>) -> tuple<> {
  // expected-error @+1 {{cannot take or give a buffer}}
  %y = relax.match_cast %b : !tir.buffer<[4], f32> to !relax.tensor<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{the value must be dense}}
  %y = relax.constant sparse<[[0]], [1.0]> : tensor<4xf32> -> !relax.tensor<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{needs known values}}
  %y = relax.shape : !relax.shape<[?]>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
!deep = tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<tuple<f32>>>>>>>>>>>>>>>>>>>>>>>>>>>>>>>>
relax.func @f(%x: !deep) -> tuple<> {
  // expected-error @+1 {{is too large: the limits are 65536 parts and 32 levels}}
  %y = relax.tuple %x : !deep -> tuple<!deep>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[?], f32>) -> tuple<> {
  // expected-error @+1 {{the shape must be known; name the sizes of}}
  %y = relax.to_buffer %x : !relax.tensor<[?], f32> -> !tir.buffer<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[1, 1, 4], f32>) -> tuple<> {
  // expected-error @+1 {{padding needs 2 entries, not 1}}
  %y = relax.max_pool %x {size = array<i64: 2>, dilation = array<i64: 1>, padding = array<i64: 0>, strides = array<i64: 1>} : !relax.tensor<[1, 1, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[1, 1, 4], f32>) -> tuple<> {
  // expected-error @+1 {{needs at least one spatial axis}}
  %y = relax.max_pool %x {size = array<i64>, dilation = array<i64>, padding = array<i64>, strides = array<i64>} : !relax.tensor<[1, 1, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{must have 3 axes, but has the shape [4]}}
  %y = relax.max_pool %x {size = array<i64: 2>, dilation = array<i64: 1>, padding = array<i64: 0, 0>, strides = array<i64: 1>} : !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[1, 1, 4], f32>) -> tuple<> {
  // expected-error @+1 {{conv: out_dtype cannot be bool}}
  %y = relax.conv %x, %x {groups = 1, out_dtype = i1, dilation = array<i64: 1>, padding = array<i64: 0, 0>, strides = array<i64: 1>} : !relax.tensor<[1, 1, 4], f32>, !relax.tensor<[1, 1, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{needs one more piece of text than it has values}}
  "sym.check"() {lhs = #sym.expr<1>, rhs = #sym.expr<1>, text = [], values = []} : () -> ()
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-error @+1 {{a shape has 65 axes; the limit is 64}}
!shape = !relax.shape<[1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1]>
