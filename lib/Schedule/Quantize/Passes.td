#ifndef RX_SCHEDULE_QUANTIZE_PASSES_TD
#define RX_SCHEDULE_QUANTIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def QuantizeProducts : Pass<"relax-quantize-products", "::mlir::ModuleOp"> {
  let summary = "On request, multiplies by constant matrices in blocks of integers";
  let description = [{
    It takes any kernel that sums `float32` products with a constant matrix whose sides are at least
    32. A matrix that is decoded from integers, with a scale and perhaps an offset for each 16 or
    more steps, keeps its values. With `int8` or `int4`, one of floats or of more bits is rounded,
    and so is a large table that is only looked up. The other factor is rounded to bytes at each
    call. It is a warning if nothing changes.

    ```mlir
    %y = relax.call_tir @matmul(%x, %w)
    ```

    becomes

    ```mlir
    %scales = relax.call_tir @pack_scales(%w)
    %codes = relax.call_tir @pack_codes(%w, %scales)
    %bytes, %units, %sums = relax.call_tir @quantize(%x)
    %y = relax.call_tir @matmul_blocks(%bytes, %codes, %units, %sums, %scales)
    ```

    Lookups in the same matrix then read `%codes` and `%scales` too.

    With `f32`, it takes just the products whose matrix is decoded by a kernel with the attribute
    `user.int8_activations`, as `int8-activations` would.
  }];
  let options = [
    Option<"precision", "precision", "std::string", "\"int8-activations\"",
           "int8, int4, int8-activations or f32">,
    Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">,
    Option<"gpu", "gpu", "bool", "false", "Whether what is unplaced runs on a GPU">,
  ];
}

#endif
