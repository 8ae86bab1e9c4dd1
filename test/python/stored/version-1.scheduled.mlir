module {
  tir.prim_func @main(%A: read !tir.buffer<[8, 32], f32>, %B: read !tir.buffer<[32, 16], f32>, %C: out !tir.buffer<[8, 16], f32>) attributes {tir.is_scheduled} {
    %c8 = arith.constant 8 : index
    tir.for parallel %i < %c8 {
      %c4 = arith.constant 4 : index
      tir.for %i_0 < %c4 {
        %0 = tir.alloc : !tir.buffer<[4], f32>
        tir.block [%i0 < 4] attributes {tir.schedule.vectorize} {
          %cst = arith.constant 0.000000e+00 : f32
          tir.store %cst, %0[%i0] : !tir.buffer<[4], f32>
        }
        %c32 = arith.constant 32 : index
        tir.for %i_1 < %c32 {
          tir.block [%i0 < 4] attributes {tir.schedule.vectorize} {
            %c4_2 = arith.constant 4 : index
            %1 = arith.muli %i_0, %c4_2 : index
            %2 = arith.addi %1, %i0 : index
            %3 = tir.load %0[%i0] : !tir.buffer<[4], f32>
            %4 = tir.load %A[%i, %i_1] : !tir.buffer<[8, 32], f32>
            %5 = tir.load %B[%i_1, %2] : !tir.buffer<[32, 16], f32>
            %6 = arith.mulf %4, %5 : f32
            %7 = arith.addf %3, %6 : f32
            tir.store %7, %0[%i0] : !tir.buffer<[4], f32>
          }
        }
        tir.block [%i0 < 4] attributes {tir.schedule.vectorize} {
          %c4_1 = arith.constant 4 : index
          %1 = arith.muli %i_0, %c4_1 : index
          %2 = arith.addi %1, %i0 : index
          %3 = tir.load %0[%i0] : !tir.buffer<[4], f32>
          tir.store %3, %C[%i, %2] : !tir.buffer<[8, 16], f32>
        }
      }
    }
    tir.return
  }
}
