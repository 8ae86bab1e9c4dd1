// Tensor operators: the ops that `relax-legalize-ops` turns into kernels.
#ifndef RX_RELAX_OPERATORS_TD
#define RX_RELAX_OPERATORS_TD

include "dialect/Relax/Relax.td"

def Relax_IsOperator : NativeOpTrait<"Operator"> { let cppNamespace = "::rx::relax"; }
def Relax_IsElementwise : NativeOpTrait<"Elementwise"> { let cppNamespace = "::rx::relax"; }

class Relax_Operator<string mnemonic, string text, list<Trait> traits = []>
    : Relax_ValueOp<mnemonic, traits # [Relax_IsOperator]> {
  let summary = text;
}

// An operator whose `deriveTypes` is one call of a rule that it shares with others.
class Relax_RuleOperator<string mnemonic, string text, string rule, list<Trait> traits = []>
    : Relax_Operator<mnemonic, text, traits> {
  let extraClassDefinition = Relax_ValueOpSyntax # [{
    ::mlir::LogicalResult $cppClass::deriveTypes(Derivation &derivation) { return }] # rule # [{; }
  }];
}

// Operands broadcast as in NumPy, and have one element type, out of `dtypes`.
class Relax_Elementwise<string mnemonic, string text, string dtypes, bit givesBool>
    : Relax_RuleOperator<mnemonic, text,
                         "deriveElementwise(derivation, DTypes::" # dtypes # ", " # givesBool # ")",
                         [Relax_IsElementwise]>;

class Relax_Unary<string mnemonic, string text, string dtypes = "Float", bit givesBool = 0>
    : Relax_Elementwise<mnemonic, text, dtypes, givesBool> {
  let arguments = (ins Relax_Tensor:$x);
}

class Relax_Binary<string mnemonic, string text, string dtypes = "Number", bit givesBool = 0>
    : Relax_Elementwise<mnemonic, text, dtypes, givesBool> {
  let arguments = (ins Relax_Tensor:$lhs, Relax_Tensor:$rhs);
}

def Relax_AbsOp : Relax_Unary<"abs", "Absolute value", "Number">;
def Relax_NegativeOp : Relax_Unary<"negative", "Negation", "Number">;
def Relax_SignOp : Relax_Unary<"sign", "-1, 0 or 1; NaN stays", "Number">;
def Relax_ReluOp : Relax_Unary<"relu", "The maximum with zero; NaN stays", "Number">;
def Relax_ExpOp : Relax_Unary<"exp", "Exponential">;
def Relax_LogOp : Relax_Unary<"log", "Natural logarithm">;
def Relax_SqrtOp : Relax_Unary<"sqrt", "Square root">;
def Relax_RsqrtOp : Relax_Unary<"rsqrt", "Reciprocal of the square root">;
def Relax_SinOp : Relax_Unary<"sin", "Sine">;
def Relax_CosOp : Relax_Unary<"cos", "Cosine">;
def Relax_TanhOp : Relax_Unary<"tanh", "Hyperbolic tangent">;
def Relax_ErfOp : Relax_Unary<"erf", "Error function">;
def Relax_SigmoidOp : Relax_Unary<"sigmoid", "`1 / (1 + exp(-x))`">;
def Relax_SiluOp : Relax_Unary<"silu", "`x * sigmoid(x)`">;
def Relax_GeluOp : Relax_Unary<"gelu", "`x * (1 + erf(x / sqrt(2))) / 2`">;
def Relax_FloorOp : Relax_Unary<"floor", "Rounds down">;
def Relax_CeilOp : Relax_Unary<"ceil", "Rounds up">;
def Relax_RoundOp : Relax_Unary<"round", "Rounds to the nearest integer, ties to even">;
def Relax_IsNanOp : Relax_Unary<"isnan", "Whether an element is NaN", "Float", 1>;
def Relax_LogicalNotOp : Relax_Unary<"logical_not", "Logical negation", "Bool">;

def Relax_AddOp : Relax_Binary<"add", "Sum; integers wrap">;
def Relax_SubtractOp : Relax_Binary<"subtract", "Difference">;
def Relax_MultiplyOp : Relax_Binary<"multiply", "Product">;
def Relax_DivideOp : Relax_Binary<"divide", "Quotient; integers truncate, and give 0 for a zero divisor">;
def Relax_ModOp : Relax_Binary<"mod", "Remainder with the dividend's sign">;
def Relax_FloorDivideOp : Relax_Binary<"floor_divide", "Quotient, rounded down">;
def Relax_FloorModOp : Relax_Binary<"floor_mod", "Remainder with the divisor's sign">;
def Relax_PowerOp : Relax_Binary<"power", "Power; for integers, truncated">;
def Relax_MaximumOp : Relax_Binary<"maximum", "The larger; NaN if either is">;
def Relax_MinimumOp : Relax_Binary<"minimum", "The smaller; NaN if either is">;
def Relax_EqualOp : Relax_Binary<"equal", "`==`", "Any", 1>;
def Relax_NotEqualOp : Relax_Binary<"not_equal", "`!=`", "Any", 1>;
def Relax_LessOp : Relax_Binary<"less", "`<`", "Any", 1>;
def Relax_LessEqualOp : Relax_Binary<"less_equal", "`<=`", "Any", 1>;
def Relax_GreaterOp : Relax_Binary<"greater", "`>`", "Any", 1>;
def Relax_GreaterEqualOp : Relax_Binary<"greater_equal", "`>=`", "Any", 1>;
def Relax_LogicalAndOp : Relax_Binary<"logical_and", "Conjunction", "Bool">;
def Relax_LogicalOrOp : Relax_Binary<"logical_or", "Disjunction", "Bool">;
def Relax_LogicalXorOp : Relax_Binary<"logical_xor", "Exclusive or", "Bool">;
def Relax_Atan2Op : Relax_Binary<"atan2", "The angle of the point (`rhs`, `lhs`)", "Float">;
def Relax_BitwiseAndOp : Relax_Binary<"bitwise_and", "`&`", "Integer">;
def Relax_BitwiseOrOp : Relax_Binary<"bitwise_or", "`|`", "Integer">;
def Relax_BitwiseXorOp : Relax_Binary<"bitwise_xor", "`^`", "Integer">;
def Relax_LeftShiftOp : Relax_Binary<"left_shift",
    "`<<`; a negative count, or the width or more, shifts every bit out", "Integer">;
def Relax_RightShiftOp : Relax_Binary<"right_shift",
    "`>>`, which keeps the sign; counts as in `left_shift`", "Integer">;

def Relax_WhereOp : Relax_Operator<"where", "Picks from two tensors by a bool one; all broadcast",
                                   [Relax_IsElementwise]> {
  let arguments = (ins Relax_Tensor:$condition, Relax_Tensor:$lhs, Relax_Tensor:$rhs);
}

def Relax_AstypeOp : Relax_Operator<"astype", "Converts the elements", [Relax_IsElementwise]> {
  let description = "A float becomes an integer by truncation, saturating; NaN becomes 0.";
  let arguments = (ins Relax_Tensor:$x, TypeAttr:$dtype);
}

def Relax_BitcastOp : Relax_Operator<"bitcast",
    "The bits of each element as another numeric type of the same width", [Relax_IsElementwise]> {
  let arguments = (ins Relax_Tensor:$x, TypeAttr:$dtype);
}

// Without `axis`, all axes are reduced. Negative axes count from the end, here and below.
class Relax_Reduction<string mnemonic, string text, string dtypes>
    : Relax_RuleOperator<mnemonic, text,
        "deriveReduction(derivation, DTypes::" # dtypes # ", getAxis(), getKeepdims())"> {
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axis, UnitAttr:$keepdims);
}

def Relax_SumOp : Relax_Reduction<"sum", "Sum; 0 of nothing", "Number">;
def Relax_ProdOp : Relax_Reduction<"prod", "Product; 1 of nothing", "Number">;
def Relax_MeanOp : Relax_Reduction<"mean", "Mean", "Number">;
def Relax_MaxOp : Relax_Reduction<"max", "Maximum; the type's least value of nothing", "Any">;
def Relax_MinOp : Relax_Reduction<"min", "Minimum; the type's greatest value of nothing", "Any">;

class Relax_AlongAxis<string mnemonic, string text>
    : Relax_RuleOperator<mnemonic, text, "deriveAlongAxis(derivation, getAxisAttr().getInt())"> {
  let arguments = (ins Relax_Tensor:$x, I64Attr:$axis);
}

def Relax_SoftmaxOp : Relax_AlongAxis<"softmax", "`exp(x) / sum(exp(x))` along an axis, without overflow">;
def Relax_LogSoftmaxOp : Relax_AlongAxis<"log_softmax", "The logarithm of `softmax`">;

def Relax_LayerNormOp : Relax_Operator<"layer_norm",
    "`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over some axes"> {
  let description = "`gamma` and `beta` have the sizes of those axes.";
  let arguments = (ins Relax_Tensor:$x, Relax_Tensor:$gamma, Relax_Tensor:$beta,
                       DenseI64ArrayAttr:$axes, F64Attr:$epsilon);
}

def Relax_MatmulOp : Relax_Operator<"matmul", "Matrix product, as NumPy's"> {
  let description = [{
    The result has `out_dtype`, or else the operands' element type. Terms are computed and summed in
    the wider of those two types, and for floats in at least 32 bits.
  }];
  let arguments = (ins Relax_Tensor:$lhs, Relax_Tensor:$rhs, OptionalAttr<TypeAttr>:$out_dtype);
}

// How a window slides over `[batch, channels, spatial...]`, or `[batch, spatial..., channels]`.
defvar Relax_Window = (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$padding,
                           DenseI64ArrayAttr:$dilation, UnitAttr:$channels_last);

def Relax_ConvOp : Relax_Operator<"conv", "Convolution, without flipping the weight"> {
  let description = [{
    `x` and the result are `[batch, channels, spatial...]`, or `[batch, spatial..., channels]` with
    `channels_last`. `weight` is `[result channels, channels / groups, spatial...]` in both layouts.
    `padding` lists the zeros before each spatial axis, and then those after. A window must fit in
    the padded input. The types of the result and of the sums are as in `matmul`.
  }];
  let arguments = !con((ins Relax_Tensor:$x, Relax_Tensor:$weight, I64Attr:$groups), Relax_Window,
                       (ins OptionalAttr<TypeAttr>:$out_dtype));
}

class Relax_Pool<string mnemonic, string text>
    : Relax_RuleOperator<mnemonic, text, "derivePool(derivation, windowOf(*this), getSize())"> {
  let description = "Windows of `size` slide as in `conv`. The padding has no effect on a value.";
  let arguments = !con((ins Relax_Tensor:$x, DenseI64ArrayAttr:$size), Relax_Window);
}

def Relax_MaxPoolOp : Relax_Pool<"max_pool", "The maximum of each window, channel by channel">;
def Relax_SumPoolOp : Relax_Pool<"sum_pool", "The sum of each window, channel by channel">;

def Relax_PermuteDimsOp : Relax_Operator<"permute_dims", "Reorders the axes; reverses them by default"> {
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axes);
}

def Relax_ExpandDimsOp : Relax_Operator<"expand_dims", "Inserts axes of size 1 at positions of the result"> {
  let arguments = (ins Relax_Tensor:$x, DenseI64ArrayAttr:$axis);
}

def Relax_SqueezeOp : Relax_Operator<"squeeze", "Removes axes of size 1"> {
  let description = "Without `axis`, all of them: the rank is then unknown unless the sizes show it.";
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axis);
}

def Relax_BroadcastToOp : Relax_Operator<"broadcast_to", "Repeats a tensor to fill a shape"> {
  let arguments = (ins Relax_Tensor:$x, Relax_Shape:$shape);
}

def Relax_ConcatOp : Relax_Operator<"concat", "Joins tensors along an axis"> {
  let arguments = (ins Variadic<Relax_Tensor>:$tensors, I64Attr:$axis);
}

def Relax_StridedSliceOp : Relax_Operator<"strided_slice", "`x[begin:end:stride]` on some axes"> {
  let description = "As in Python, negative bounds count from the end and all are clamped.";
  let arguments = (ins Relax_Tensor:$x, Relax_Shape:$begin, Relax_Shape:$end,
                       DenseI64ArrayAttr:$axes, DenseI64ArrayAttr:$strides);
  let members = [{
    struct Range {
      ::rx::sym::Expr start, length;
      int64_t stride;
    };
    /// What is taken of each axis of a ranked input.
    ::llvm::SmallVector<Range> getRanges();
  }];
}

def Relax_TakeOp : Relax_Operator<"take", "Picks slices along an axis by integer indices"> {
  let description = "A negative index counts from the end. One that is out of range is an error.";
  let arguments = (ins Relax_Tensor:$x, Relax_Tensor:$indices, I64Attr:$axis);
}

def Relax_IotaOp : Relax_Operator<"iota", "0, 1, 2 and so on in row-major order, as int64"> {
  let arguments = (ins Relax_Shape:$shape);
}

def Relax_ShapeToTensorOp : Relax_Operator<"shape_to_tensor", "A shape as an int64 vector"> {
  let arguments = (ins Relax_Shape:$shape);
}

#endif
