// RUN: relax-opt %s -split-input-file -verify-diagnostics

relax.func impure @main(%b: read !tir.buffer<[2], f32>) -> !relax.object {
  // expected-error @+1 {{dynamic_cast: closures and objects have nothing to do with buffers}}
  %0 = relax.dynamic_cast %b : !tir.buffer<[2], f32> to !relax.object
  relax.return %0 : !relax.object
}

// -----

relax.func @main(%x: f32) -> !relax.func<() -> f32> {
  // expected-error @+1 {{closure: 'absent' is not a Relax function of this module}}
  %0 = relax.closure @absent(%x) : (f32) -> !relax.func<() -> f32>
  relax.return %0 : !relax.func<() -> f32>
}

// -----

relax.func @main(%x: f32) -> !relax.func<(f32) -> f32> {
  // expected-error @+1 {{has 1 parameters, but the closure accounts for 2}}
  %0 = relax.closure @main(%x) : (f32) -> !relax.func<(f32) -> f32>
  relax.return %0 : !relax.func<(f32) -> f32>
}

// -----

relax.func impure @main(%x: f32) -> !relax.func<() -> f32> {
  // expected-error @+1 {{is impure, and the closure's type must say so}}
  %0 = relax.closure @main(%x) : (f32) -> !relax.func<() -> f32>
  relax.return %0 : !relax.func<() -> f32>
}

// -----

relax.func @main(%f: !relax.func<() -> f32>, %x: f32) -> f32 {
  // expected-error @+1 {{invoke: the closure takes 0 arguments, but is given 1}}
  %0 = relax.invoke pure %f(%x) : !relax.func<() -> f32>, (f32) -> f32
  relax.return %0 : f32
}

// -----

relax.func @main(%f: !relax.func<impure () -> f32>) -> f32 {
  // expected-error @+1 {{invoke: the closure is impure, so its call cannot be pure}}
  %0 = relax.invoke pure %f() : !relax.func<impure () -> f32>, () -> f32
  relax.return %0 : f32
}

// -----

relax.func @main(%x: f32) -> !relax.shape<*> {
  // expected-error @+1 {{dynamic_cast: no value is both}}
  %0 = relax.dynamic_cast %x : f32 to !relax.shape<*>
  relax.return %0 : !relax.shape<*>
}

// -----

relax.func @main(%x: !relax.tensor<[1], f32>) -> f32 {
  // expected-error @+1 {{needs a tensor without axes}}
  %0 = relax.item %x : !relax.tensor<[1], f32> -> f32
  relax.return %0 : f32
}
