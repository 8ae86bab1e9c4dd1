#ifndef RX_SCHEDULE_TRACE_PASSES_TD
#define RX_SCHEDULE_TRACE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ReplayTrace : Pass<"tir-replay-trace", "::mlir::ModuleOp"> {
  let summary = "Applies the trace of a `tir.Schedule`, which is a script of the transform dialect";
  let description = [{
    ```mlir
    module attributes {transform.with_named_sequence} {
      transform.named_sequence @__transform_main(%module: !transform.any_op {transform.readonly}) {
        %block = transform.tir.get_block(%module) {kernel = "main", name = "B"}
        %i = transform.tir.get_loops(%block)
        %outer, %inner = transform.tir.split(%i) {factors = array<i64: 0, 16>}
        transform.tir.vectorize(%inner)
        transform.yield
      }
    }
    ```
  }];
  let options = [Option<"trace", "trace", "std::string", "\"\"", "The file that holds the script">];
}

#endif
