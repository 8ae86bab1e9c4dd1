module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%arg0: !transform.any_op {transform.readonly}) {
    %0 = transform.tir.get_block(%arg0) {kernel = "main", name = "C", position = 0 : i64}
    %1:3 = transform.tir.get_loops(%0)
    %2:2 = transform.tir.split(%1#1) {factors = array<i64: 0, 4>}
    transform.tir.reorder(%2#0, %1#2, %2#1)
    transform.tir.vectorize(%2#1)
    transform.tir.parallel(%1#0)
    transform.yield 
  }
}
