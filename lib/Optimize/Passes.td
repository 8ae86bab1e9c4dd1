#ifndef RX_OPTIMIZE_PASSES_TD
#define RX_OPTIMIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ChannelsLast : Pass<"relax-channels-last", "::mlir::ModuleOp"> {
  let summary = "Puts the channels of convolutions last, where vectors run along them";
  let description = [{
    The layout spreads to the pools, elementwise operators, reductions, slices, concatenations and
    reshapes of pixels that follow, so a network is permuted once at each end. Before:
    `conv(relu(conv(%x)))`. After: `permute_dims(conv(relu(conv(permute_dims(%x)))))`.
  }];
}

def LowerPrecision : Pass<"relax-lower-precision", "::mlir::ModuleOp"> {
  let summary = "On request, computes `float32` products from narrower factors";
  let description = [{
    With `bf16` a constant matrix is rounded to `bfloat16`. On a processor that multiplies those, so
    is the other factor, and both factors of the convolutions and other products that gain from it.
    With `int8-weights` each column of a constant matrix is scaled and rounded to `int8`. Sums stay
    in `float32`. A matrix with a side under 32 is left as it is.
  }];
  let options = [
    Option<"precision", "precision", "std::string", "\"f32\"", "f32, bf16 or int8-weights">,
    Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">,
  ];
}

def MultiplyBytes : Pass<"relax-multiply-bytes", "::mlir::ModuleOp"> {
  let summary = "Computes quantised matrix products and convolutions from bytes, on a processor with VNNI";
  let description = [{
    A product of `int16` factors that are bytes less their zero points, the second of them constant,
    becomes a product of unsigned with signed bytes, and two corrections. The result is the same.
  }];
  let options = [Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">];
}

def MultiplyIntegers : Pass<"relax-multiply-integers", "::mlir::ModuleOp"> {
  let summary = "Computes a product of dequantised bytes in integers, on a processor with AVX2";
  let description = [{
    Before: `matmul((%x - %p) * %s, (%w - %q) * %t)` in `float32`, with a constant `%w` and scales that
    are the same along each sum. After: `matmul(%x - %p, %w - %q) * (%s * %t)`, whose `int16` factors
    are summed exactly. Likewise for a convolution.
  }];
  let options = [Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">];
}

def UnflattenProducts : Pass<"relax-unflatten-products", "::mlir::ModuleOp"> {
  let summary = "Moves a reshape of rows in front of the matrix product that makes them";
  let description = [{
    Exporters flatten a batch around each product, and the reshape keeps what follows out of the
    product's kernel. Before: `reshape(add(matmul(reshape(%x), %w), %bias))`. After:
    `add(matmul(%x, %w), %bias)`.
  }];
}

def UnrollWindows : Pass<"relax-unroll-windows", "::mlir::ModuleOp"> {
  let summary = "Computes depthwise convolutions and max pooling without a padded copy of the image";
  let description = [{
    Such a channels-last `float32` operator, with a constant weight if any, becomes a kernel that
    loops over the rows of its window and unrolls each row, of up to 31 taps.
  }];
}

def Winograd : Pass<"relax-winograd", "::mlir::ModuleOp"> {
  let summary = "Computes 3x3 convolutions with a quarter of the multiplications";
  let description = [{
    A channels-last `float32` convolution with a constant weight, unit strides and at least 32
    channels on both sides becomes a transform of 6x6 tiles, 36 matrix products, and a transform back
    to 4x4 tiles. With a weight so large that reading it would then dominate, the tiles are 4x4 and
    2x2. An infinity or a NaN spreads over its tiles.
  }];
}

#endif
