// RUN: relax-opt %s -split-input-file -verify-diagnostics

// expected-note @+1 {{the right operand is defined here}}
relax.func @f(%x0: !relax.tensor<[batch, seq, 384], f32>, %x1: !relax.tensor<[768, 10], f32>) -> tuple<> {
  // expected-error @+1 {{matmul: inner dimensions differ: 384 in [batch, seq, 384], 768 in [768, 10]}}
  %y = relax.matmul %x0, %x1 : !relax.tensor<[batch, seq, 384], f32>, !relax.tensor<[768, 10], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[], f32>, %x1: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{matmul: the operands need at least one axis each}}
  %y = relax.matmul %x0, %x1 : !relax.tensor<[], f32>, !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the right operand is defined here}}
relax.func @f(%x0: !relax.tensor<[n, 3], f32>, %x1: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{add: cannot broadcast 3 in [n, 3] with 4 in [4]}}
  %y = relax.add %x0, %x1 : !relax.tensor<[n, 3], f32>, !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the second of them is defined here}}
relax.func @f(%x0: !relax.tensor<[4], i32>, %x1: !relax.tensor<[4], ui32>) -> tuple<> {
  // expected-error @+1 {{add: the operands' dtypes differ: int32 and uint32}}
  %y = relax.add %x0, %x1 : !relax.tensor<[4], i32>, !relax.tensor<[4], ui32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[n], f32>, %x1: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{add: the result is '!relax.tensor<[n], f32>', not '!relax.tensor<[4], f32>'}}
  %y = relax.add %x0, %x1 : !relax.tensor<[n], f32>, !relax.tensor<[n], f32> -> !relax.tensor<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], i32>) -> tuple<> {
  // expected-error @+1 {{exp: needs floating-point elements, not int32}}
  %y = relax.exp %x0 : !relax.tensor<[4], i32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], i1>) -> tuple<> {
  // expected-error @+1 {{negative: needs numeric elements, not bool}}
  %y = relax.negative %x0 : !relax.tensor<[4], i1> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>, %x1: !relax.tensor<[4], f32>, %x2: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{where: needs bool elements, not float32}}
  %y = relax.where %x0, %x1, %x2 : !relax.tensor<[4], f32>, !relax.tensor<[4], f32>, !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{astype: 'index' is not an element type}}
  %y = relax.astype %x0 {dtype = index} : !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4, 4], f32>) -> tuple<> {
  // expected-error @+1 {{sum: axis 2 is out of range for rank 2}}
  %y = relax.sum %x0 {axis = array<i64: 2>} : !relax.tensor<[4, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4, 4], f32>) -> tuple<> {
  // expected-error @+1 {{permute_dims: axis -2 is given twice}}
  %y = relax.permute_dims %x0 {axes = array<i64: 0, -2>} : !relax.tensor<[4, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4, 4], f32>) -> tuple<> {
  // expected-error @+1 {{permute_dims: has 1 axes for a tensor of rank 2}}
  %y = relax.permute_dims %x0 {axes = array<i64: 0>} : !relax.tensor<[4, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the operand is defined here}}
relax.func @f(%x0: !relax.tensor<[n, 8], f32>, %x1: !relax.tensor<[8], f32>, %x2: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{layer_norm: gamma and beta must have the shape [8], not [4]}}
  %y = relax.layer_norm %x0, %x1, %x2 {axes = array<i64: -1>, epsilon = 1.0e-5} : !relax.tensor<[n, 8], f32>, !relax.tensor<[8], f32>, !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the operand is defined here}}
relax.func @f(%x0: !relax.tensor<[4, 3], f32>, %x1: !relax.shape<[5, -1]>) -> tuple<> {
  // expected-error @+1 {{reshape: cannot give a tensor of shape [4, 3] the shape [5, -1]}}
  %y = relax.reshape %x0, %x1 : !relax.tensor<[4, 3], f32>, !relax.shape<[5, -1]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[0], f32>, %x1: !relax.shape<[0, -1]>) -> tuple<> {
  // expected-error @+1 {{reshape: -1 is ambiguous beside a size of 0}}
  %y = relax.reshape %x0, %x1 : !relax.tensor<[0], f32>, !relax.shape<[0, -1]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the operand is defined here}}
relax.func @f(%x0: !relax.tensor<[2], f32>) -> tuple<> {
  // expected-error @+1 {{squeeze: axis 0 of [2] is not 1}}
  %y = relax.squeeze %x0 {axis = array<i64: 0>} : !relax.tensor<[2], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the operand is defined here}}
relax.func @f(%x0: !relax.tensor<[2], f32>, %x1: !relax.shape<[2, 3]>) -> tuple<> {
  // expected-error @+1 {{broadcast_to: cannot broadcast [2] to [2, 3]}}
  %y = relax.broadcast_to %x0, %x1 : !relax.tensor<[2], f32>, !relax.shape<[2, 3]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.shape<[-2]>) -> tuple<> {
  // expected-error @+1 {{iota: the shape [-2] has a negative size}}
  %y = relax.iota %x0 : !relax.shape<[-2]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-note @+1 {{the right operand is defined here}}
relax.func @f(%x0: !relax.tensor<[2, 3], f32>, %x1: !relax.tensor<[2, 4], f32>) -> tuple<> {
  // expected-error @+1 {{concat: the shapes [2, 3] and [2, 4] may differ only on axis 0}}
  %y = relax.concat %x0, %x1 {axis = 0} : !relax.tensor<[2, 3], f32>, !relax.tensor<[2, 4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[2, 3], f32>, %x1: !relax.tensor<[2], f32>) -> tuple<> {
  // expected-error @+1 {{concat: the ranks of [2, 3] and [2] differ}}
  %y = relax.concat %x0, %x1 {axis = 0} : !relax.tensor<[2, 3], f32>, !relax.tensor<[2], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>, %x1: !relax.shape<[0]>, %x2: !relax.shape<[4]>) -> tuple<> {
  // expected-error @+1 {{strided_slice: a stride cannot be 0}}
  %y = relax.strided_slice %x0, %x1, %x2 {axes = array<i64: 0>, strides = array<i64: 0>} : !relax.tensor<[4], f32>, !relax.shape<[0]>, !relax.shape<[4]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>, %x1: !relax.shape<[0, 0]>, %x2: !relax.shape<[4]>) -> tuple<> {
  // expected-error @+1 {{strided_slice: needs one begin, end and stride for each of its 1 axes}}
  %y = relax.strided_slice %x0, %x1, %x2 {axes = array<i64: 0>, strides = array<i64: 1>} : !relax.tensor<[4], f32>, !relax.shape<[0, 0]>, !relax.shape<[4]> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>, %x1: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{take: needs integer indices, not float32}}
  %y = relax.take %x0, %x1 {axis = 0} : !relax.tensor<[4], f32>, !relax.tensor<[4], f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[n], i64>) -> tuple<> {
  // expected-error @+1 {{tensor_to_shape: needs an int64 vector of constant length}}
  %y = relax.tensor_to_shape %x0 : !relax.tensor<[n], i64> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: tuple<f32>) -> tuple<> {
  // expected-error @+1 {{tuple_item: index 1 is out of range for a tuple of 1 items}}
  %y = relax.tuple_item %x0 {index = 1} : tuple<f32> -> !relax.tensor<*, f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x0: !relax.tensor<[4], f32>) -> tuple<> {
  // expected-error @+1 {{hint_on_device: the result is on cuda:0, not on cpu:0}}
  %y = relax.hint_on_device %x0 {device = #relax.vdevice<cuda:0>} : !relax.tensor<[4], f32> -> !relax.tensor<[4], f32, #relax.vdevice<cpu:0>>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}
