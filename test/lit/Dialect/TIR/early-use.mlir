// Left to MLIR's parser, this text makes it write to freed memory.
// RUN: not relax-opt %s 2>&1 | filecheck %s

tir.prim_func @f() {
  %one = arith.constant 1 : index
  // CHECK: early-use.mlir:7:25: error: the value %b is used where it is not defined
  %a = arith.addi %one, %b : index
  tir.block [%i < 4] {
    %b = arith.addi %i, %i : index
    no_such_op
  }
  tir.return
}
