// RUN: relax-opt %s -split-input-file -verify-diagnostics

relax.func @f() -> tuple<> {
  // expected-error @+1 {{the symbol k is not bound by a parameter or an earlier match_cast}}
  %s = relax.shape : !relax.shape<[k]>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{the symbol n is bound twice}}
  %y, %n = relax.match_cast %x : !relax.tensor<[n], f32> to !relax.tensor<[n], f32> binds [n]
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[?], f32>) -> tuple<> {
  %y, %k = relax.match_cast %x : !relax.tensor<[?], f32> to !relax.tensor<[k], f32> binds [k]
  // expected-error @+1 {{names the symbol k, so it needs that symbol's value as a 'using' operand}}
  %s = relax.shape : !relax.shape<[k]>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[?], f32>) -> tuple<> {
  // expected-error @+1 {{does not determine a symbol j}}
  %y, %j, %k = relax.match_cast %x : !relax.tensor<[?], f32> to !relax.tensor<[j*k], f32> binds [j, k]
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[3], f32>) -> tuple<> {
  // expected-error @+1 {{axis 0 of the value in match_cast is 3, but must be 4}}
  %y = relax.match_cast %x : !relax.tensor<[3], f32> to !relax.tensor<[4], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[?], f32>, %c: i1) -> tuple<> {
  // expected-error @+1 {{if: the result is '!relax.tensor<[?], f32>', not '!relax.tensor<[k], f32>'}}
  %r = relax.if %c : i1 -> !relax.tensor<[k], f32> {
    %y, %k = relax.match_cast %x : !relax.tensor<[?], f32> to !relax.tensor<[k], f32> binds [k]
    relax.yield %y : !relax.tensor<[k], f32>
  } else {
    relax.yield %x : !relax.tensor<[?], f32>
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[n], f32>, %c: i1) -> tuple<> {
  // expected-error @+1 {{which have no common type}}
  %r = relax.if %c : i1 -> i1 {
    relax.yield %x : !relax.tensor<[n], f32>
  } else {
    relax.yield %c : i1
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[n], f32>) -> tuple<> {
  // expected-error @+1 {{if: the condition must be one bool}}
  relax.if %x : !relax.tensor<[n], f32> {
    relax.yield
  } else {
    relax.yield
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f(%x: !relax.tensor<[n], f32>, %y: !relax.tensor<[k], f32>, %c: i1) -> tuple<> {
  // expected-error @+1 {{loop: carried value 0 is declared as '!relax.tensor<[n], f32>', but is given '!relax.tensor<[k], f32>'}}
  %r = relax.loop while %c : i1 carry(%v = %x : !relax.tensor<[n], f32>) {
    relax.yield %c, %y : i1, !relax.tensor<[k], f32>
  }
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-error @+1 {{the result of 'f' names the symbol k, which no parameter binds}}
relax.func @f(%x: !relax.tensor<[?], f32>) -> !relax.tensor<[k], f32> {
  %y, %k = relax.match_cast %x : !relax.tensor<[?], f32> to !relax.tensor<[k], f32> binds [k]
  relax.return %y : !relax.tensor<[k], f32>
}

// -----
relax.func @f(%x: !relax.tensor<[?], f32>) -> !relax.tensor<[4], f32> {
  // expected-error @+1 {{'f' is declared to return}}
  relax.return %x : !relax.tensor<[?], f32>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{cannot be in a 'relax.func'}}
  %c = arith.constant 1 : i32
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
relax.func @f() -> tuple<> {
  // expected-error @+1 {{needs a constant shape}}
  %w = relax.weight "w" digest "0" : !relax.tensor<[?], f32>
  %none = relax.tuple : tuple<>
  relax.return %none : tuple<>
}

// -----
// expected-error @+1 {{must be inside a 'relax.func'}}
%0 = relax.tuple : tuple<>
