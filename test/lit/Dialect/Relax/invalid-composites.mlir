// RUN: relax-opt %s -split-input-file -verify-diagnostics

!vector = !relax.tensor<[4], f32>
relax.func impure @f(%x: !vector) -> !vector {
  %y = relax.composite "noisy"(%x) {} : (!vector) -> !vector {
    // expected-error @+1 {{'print' is impure, so it cannot be in a composite}}
    relax.print "{}"(%x) : !vector
    relax.yield %x : !vector
  }
  relax.return %y : !vector
}

// -----
!vector = !relax.tensor<[4], f32>
relax.func @f(%x: !vector, %c: i1) -> !vector {
  %y = relax.composite "branching"(%x) {} : (!vector) -> !vector {
    // expected-error @+1 {{'if' cannot be in a composite}}
    %0 = relax.if %c : i1 -> !vector {
      relax.yield %x : !vector
    } else {
      relax.yield %x : !vector
    }
    relax.yield %0 : !vector
  }
  relax.return %y : !vector
}

// -----
!vector = !relax.tensor<[4], f32>
relax.func @f(%x: !vector) -> !vector {
  // expected-error @+1 {{the symbol n is not bound by a parameter or an earlier match_cast}}
  %y = relax.composite "sized"(%x) {size = #sym.expr<n>} : (!vector) -> !vector {
    relax.yield %x : !vector
  }
  relax.return %y : !vector
}
