#ifndef RX_OPTIMIZE_PASSES_TD
#define RX_OPTIMIZE_PASSES_TD

include "mlir/Pass/PassBase.td"

def ChannelsLast : Pass<"relax-channels-last", "::mlir::ModuleOp"> {
  let summary = "Puts the channels of convolutions last, where vectors run along them";
  let description = [{
    The layout spreads through each later op that has a rule for it, so a network is permuted once at
    each end. Before: `conv(relu(conv(%x)))`. After:
    `permute_dims(conv(relu(conv(permute_dims(%x)))))`. Pools, elementwise operators, reductions,
    slices, concatenations and reshapes of pixels always follow. A softmax, a `take`, a broadcast and
    a kernel, such as that of a pad, follow if another convolution comes after them.
  }];
  let options = [Option<"always", "always", "bool", "false", "Even where it is likely to be slower">];
}

def ForwardInvariants : Pass<"relax-forward-invariants", "::mlir::ModuleOp"> {
  let summary = "Lets a loop's body use the initial value of what it carries unchanged";
  let description = [{
    A weight that is handed through a loop is then seen to be constant. Before:
    `loop carry(%w = %init) { matmul(%x, %w) ... yield %w }`. After: `matmul(%x, %init)`.
  }];
}

def LowerPrecision : Pass<"relax-lower-precision", "::mlir::ModuleOp"> {
  let summary = "On request, computes `float32` products from narrower factors";
  let description = [{
    With `bf16` a constant matrix is rounded to `bfloat16`. On a processor that multiplies those, so
    is the other factor, and both factors of the convolutions and other products that gain from it.
    With `int8-weights` each column of a constant matrix is scaled and rounded to `int8`. Sums stay
    in `float32`. A matrix with a side under 32 is left as it is, and so is one that is stored in
    fewer bits. The constant may be either factor. It is a warning if nothing changes. `int8`,
    `int4` and `int8-activations` are left to `relax-quantize-products`.
  }];
  let options = [
    Option<"precision", "precision", "std::string", "\"f32\"", "f32, bf16, int8, int4, int8-weights or int8-activations">,
    Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">,
  ];
}

def MultiplyBytes : Pass<"relax-multiply-bytes", "::mlir::ModuleOp"> {
  let summary = "Computes quantised matrix products and convolutions from bytes, where the processor multiplies those";
  let description = [{
    A product of `int16` factors that are bytes less their zero points, the second of them constant,
    becomes a product of bytes with the signs that the processor takes, and two corrections. The
    result is the same.
  }];
  let options = [Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">];
}

def MultiplyIntegers : Pass<"relax-multiply-integers", "::mlir::ModuleOp"> {
  let summary = "Computes a product of dequantised bytes in integers, where the processor multiplies bytes";
  let description = [{
    Before: `matmul((%x - %p) * %s, (%w - %q) * %t)` in `float32`, with a constant `%w` and scales that
    are the same along each sum. After: `matmul(%x - %p, %w - %q) * (%s * %t)`, whose `int16` factors
    are summed exactly. Likewise for a convolution. A factor may be a `dequantize` composite, may have
    its scale first, and may be transposed; the constant one may come first.
  }];
  let options = [Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">];
}

def OrientProducts : Pass<"relax-orient-products", "::mlir::ModuleOp"> {
  let summary = "Makes a constant matrix the second factor of its product, which is the one packed";
  let description = [{
    It applies if the other factor is a vector, or if that factor or the result is transposed anyway.
    The transposition spreads as in `relax-channels-last`. Before: `relu(matmul(%w, %x'))'`. After:
    `relu(matmul(%x, %w'))`.
  }];
}

def RaiseComposites : Pass<"relax-raise-composites", "::mlir::ModuleOp"> {
  let summary = "Finds attention, norms, rotary embedding and dequantisation that are spelled out";
  let description = [{
    Each becomes a composite whose body is the ops that were found, and a layer norm becomes that
    operator. The order of commutative operands makes no difference. Before:
    `matmul(softmax(matmul(%q, %k') * 0.125 + %mask), %v)`. After:
    `composite "relax.nn.scaled_dot_product_attention"(%q, %k, %v, %mask) {scale = 0.125}`.

    Attention absorbs scales on the query and the key, repeats of key and value heads, a soft cap, and
    a causal or windowed mask that is computed from positions. It takes one other mask as an operand.
    With four axes it is wrapped in "relax.nn.attention", as that operator would make it.
    Where `isnan` zeroes the weights of an empty row, the composite zeroes only empty rows.
  }];
}

def RaiseKernels : Pass<"relax-raise-kernels", "::mlir::ModuleOp"> {
  let summary = "Turns the calls of legalised kernels back into operators";
  let description = [{
    So a module is optimised alike whether or not `relax-legalize-ops` ran on it. A kernel's
    `relax.operator` attribute names the operator, and counts only if legalising that gives an equal
    kernel: one that was scheduled or edited stays. Before: `call_tir @relu(%x)`. After: `relu %x`.
  }];
}

def UnflattenProducts : Pass<"relax-unflatten-products", "::mlir::ModuleOp"> {
  let summary = "Moves a reshape of rows in front of the matrix product that makes them";
  let description = [{
    Exporters flatten a batch around each product, and the reshape keeps what follows out of the
    product's kernel. Before: `reshape(add(matmul(reshape(%x), %w), %bias))`. After:
    `add(matmul(%x, %w), %bias)`.
  }];
}

def WidenHalves : Pass<"relax-widen-halves", "::mlir::ModuleOp"> {
  let summary = "Converts 16-bit floats once, in front of a product, and not at each use in it";
  let description = [{
    `matmul(%x, %w)` in `float16` becomes `astype(matmul(astype(%x), astype(%w)))` in `float32`, and
    likewise `conv`. The sums had 32 bits already. All the forms of `float32` then apply, and a
    constant matrix is still stored narrow.
  }];
  let options = [Option<"cpu", "cpu", "std::string", "\"native\"", "The processor">];
}

def UnrollWindows : Pass<"relax-unroll-windows", "::mlir::ModuleOp"> {
  let summary = "Computes convolutions of narrow groups, and max pooling, without a padded copy";
  let description = [{
    Such a channels-last `float32` operator, with a constant weight if any, becomes a kernel that
    loops over the rows of its window and unrolls each row, of up to 31 taps. A narrow group has 1,
    2 or 4 channels and filters, so that a vector of filters finds its channels side by side.
    Before that, a pool with a large window becomes one pool for each axis.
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
