// Tensor operators: the ops that `relax-legalize-ops` turns into kernels.
//
// The tests run each example. Its comments give the operands, and then what must come out.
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

class Relax_Example<list<string> lines> {
  string text = "\n\n```mlir\n" # !interleave(lines, "\n") # "\n```\n";
}

class Relax_DTypes<string dtypes> {
  string text = !cond(!eq(dtypes, "Any"): "of any type", !eq(dtypes, "Number"): "integers or floats",
                      !eq(dtypes, "Integer"): "integers", !eq(dtypes, "Float"): "floats", true: "bools");
  string example = !cond(!eq(dtypes, "Integer"): "i32", !eq(dtypes, "Bool"): "i1", true: "f32");
}

// The operands have one element type, out of `dtypes`. Those of the example have three elements.
class Relax_Elementwise<string mnemonic, string text, string dtypes, bit givesBool>
    : Relax_RuleOperator<mnemonic, text,
                         "deriveElementwise(derivation, DTypes::" # dtypes # ", " # givesBool # ")",
                         [Relax_IsElementwise]> {
  string given = Relax_DTypes<dtypes>.example;
  string gives = !if(givesBool, "i1", given);
  string givenType = "!relax.tensor<[3], " # given # ">";
  string boolType = " -> !relax.tensor<[3], i1>";
}

class Relax_Unary<string mnemonic, string text, string x, string y, string dtypes = "Float",
                  bit givesBool = 0>
    : Relax_Elementwise<mnemonic, text, dtypes, givesBool> {
  let description = "Applies to each element of a tensor, which are " # Relax_DTypes<dtypes>.text # "." #
    Relax_Example<["// %x = " # given # " " # x,
                   "%y = relax." # mnemonic # " %x : " # givenType # !if(givesBool, boolType, ""),
                   "// %y = " # gives # " " # y]>.text;
  let arguments = (ins Relax_Tensor:$x);
}

class Relax_Binary<string mnemonic, string text, string a, string b, string y,
                   string dtypes = "Number", bit givesBool = 0>
    : Relax_Elementwise<mnemonic, text, dtypes, givesBool> {
  let description = "Applies to each pair of elements. The operands broadcast as in NumPy, and " #
    "have one element type. They are " # Relax_DTypes<dtypes>.text # "." #
    Relax_Example<["// %a = " # given # " " # a, "// %b = " # given # " " # b,
                   "%y = relax." # mnemonic # " %a, %b : " # givenType #
                       !if(givesBool, ", " # givenType # boolType, ""),
                   "// %y = " # gives # " " # y]>.text;
  let arguments = (ins Relax_Tensor:$lhs, Relax_Tensor:$rhs);
}

def Relax_AbsOp : Relax_Unary<"abs", "Absolute value", "[-1.5, 0, 2]", "[1.5, 0, 2]", "Number">;
def Relax_NegativeOp : Relax_Unary<"negative", "Negation",
    "[-1.5, 1, 2]", "[1.5, -1, -2]", "Number">;
def Relax_SignOp : Relax_Unary<"sign", "-1, 0 or 1; NaN stays",
    "[-3, 0, nan]", "[-1, 0, nan]", "Number">;
def Relax_ReluOp : Relax_Unary<"relu", "The maximum with zero; NaN stays",
    "[-3, 2, nan]", "[0, 2, nan]", "Number">;
def Relax_ExpOp : Relax_Unary<"exp", "Exponential", "[-1, 0, 2]", "[0.3679, 1, 7.389]">;
def Relax_LogOp : Relax_Unary<"log", "Natural logarithm", "[1, 2, 0]", "[0, 0.6931, -inf]">;
def Relax_SqrtOp : Relax_Unary<"sqrt", "Square root", "[0, 9, -1]", "[0, 3, nan]">;
def Relax_RsqrtOp : Relax_Unary<"rsqrt", "Reciprocal of the square root",
    "[1, 4, 0]", "[1, 0.5, inf]">;
def Relax_SinOp : Relax_Unary<"sin", "Sine", "[-1, 0, 2]", "[-0.8415, 0, 0.9093]">;
def Relax_CosOp : Relax_Unary<"cos", "Cosine", "[-1, 0, 2]", "[0.5403, 1, -0.4161]">;
def Relax_TanhOp : Relax_Unary<"tanh", "Hyperbolic tangent", "[-1, 0, 2]", "[-0.7616, 0, 0.964]">;
def Relax_ErfOp : Relax_Unary<"erf", "Error function", "[-1, 0, 2]", "[-0.8427, 0, 0.9953]">;
def Relax_SigmoidOp : Relax_Unary<"sigmoid", "`1 / (1 + exp(-x))`",
    "[-1, 0, 2]", "[0.2689, 0.5, 0.8808]">;
def Relax_SiluOp : Relax_Unary<"silu", "`x * sigmoid(x)`", "[-1, 0, 2]", "[-0.2689, 0, 1.762]">;
def Relax_GeluOp : Relax_Unary<"gelu", "`x * (1 + erf(x / sqrt(2))) / 2`",
    "[-1, 0, 2]", "[-0.1587, 0, 1.954]">;
def Relax_FloorOp : Relax_Unary<"floor", "Rounds down", "[-1.5, 0.5, 2]", "[-2, 0, 2]">;
def Relax_CeilOp : Relax_Unary<"ceil", "Rounds up", "[-1.5, 0.5, 2]", "[-1, 1, 2]">;
def Relax_RoundOp : Relax_Unary<"round", "Rounds to the nearest integer, ties to even",
    "[-1.5, 0.5, 2.5]", "[-2, 0, 2]">;
def Relax_IsNanOp : Relax_Unary<"isnan", "Whether an element is NaN",
    "[1, nan, inf]", "[0, 1, 0]", "Float", 1>;
def Relax_LogicalNotOp : Relax_Unary<"logical_not", "Logical negation",
    "[0, 1, 1]", "[1, 0, 0]", "Bool">;

def Relax_AddOp : Relax_Binary<"add", "Sum; integers wrap", "[1, 2, 3]", "[4, 2, 1]", "[5, 4, 4]">;
def Relax_SubtractOp : Relax_Binary<"subtract", "Difference",
    "[1, 2, 3]", "[4, 2, 1]", "[-3, 0, 2]">;
def Relax_MultiplyOp : Relax_Binary<"multiply", "Product", "[1, 2, 3]", "[4, 2, 1]", "[4, 4, 3]">;
def Relax_DivideOp : Relax_Binary<"divide",
    "Quotient; integers truncate, and give 0 for a zero divisor",
    "[7, -7, 7]", "[2, 2, -2]", "[3.5, -3.5, -3.5]">;
def Relax_ModOp : Relax_Binary<"mod", "Remainder with the dividend's sign",
    "[7, -7, 7]", "[2, 2, -2]", "[1, -1, 1]">;
def Relax_FloorDivideOp : Relax_Binary<"floor_divide", "Quotient, rounded down",
    "[7, -7, 7]", "[2, 2, -2]", "[3, -4, -4]">;
def Relax_FloorModOp : Relax_Binary<"floor_mod", "Remainder with the divisor's sign",
    "[7, -7, 7]", "[2, 2, -2]", "[1, 1, -1]">;
def Relax_PowerOp : Relax_Binary<"power", "Power; for integers, truncated",
    "[2, 9, 2]", "[3, 0.5, -1]", "[8, 3, 0.5]">;
def Relax_MaximumOp : Relax_Binary<"maximum", "The larger; NaN if either is",
    "[1, 3, nan]", "[2, 2, 2]", "[2, 3, nan]">;
def Relax_MinimumOp : Relax_Binary<"minimum", "The smaller; NaN if either is",
    "[1, 3, nan]", "[2, 2, 2]", "[1, 2, nan]">;
def Relax_EqualOp : Relax_Binary<"equal", "`==`",
    "[1, 2, nan]", "[2, 2, 2]", "[0, 1, 0]", "Any", 1>;
def Relax_NotEqualOp : Relax_Binary<"not_equal", "`!=`",
    "[1, 2, nan]", "[2, 2, 2]", "[1, 0, 1]", "Any", 1>;
def Relax_LessOp : Relax_Binary<"less", "`<`", "[1, 2, nan]", "[2, 2, 2]", "[1, 0, 0]", "Any", 1>;
def Relax_LessEqualOp : Relax_Binary<"less_equal", "`<=`",
    "[1, 2, nan]", "[2, 2, 2]", "[1, 1, 0]", "Any", 1>;
def Relax_GreaterOp : Relax_Binary<"greater", "`>`",
    "[3, 2, nan]", "[2, 2, 2]", "[1, 0, 0]", "Any", 1>;
def Relax_GreaterEqualOp : Relax_Binary<"greater_equal", "`>=`",
    "[1, 2, nan]", "[2, 2, 2]", "[0, 1, 0]", "Any", 1>;
def Relax_LogicalAndOp : Relax_Binary<"logical_and", "Conjunction",
    "[0, 0, 1]", "[0, 1, 1]", "[0, 0, 1]", "Bool">;
def Relax_LogicalOrOp : Relax_Binary<"logical_or", "Disjunction",
    "[0, 0, 1]", "[0, 1, 1]", "[0, 1, 1]", "Bool">;
def Relax_LogicalXorOp : Relax_Binary<"logical_xor", "Exclusive or",
    "[0, 0, 1]", "[0, 1, 1]", "[0, 1, 0]", "Bool">;
def Relax_Atan2Op : Relax_Binary<"atan2", "The angle of the point (`rhs`, `lhs`)",
    "[0, 1, 1]", "[1, 0, -1]", "[0, 1.571, 2.356]", "Float">;
def Relax_BitwiseAndOp : Relax_Binary<"bitwise_and", "`&`",
    "[12, 12, -1]", "[10, 3, 5]", "[8, 0, 5]", "Integer">;
def Relax_BitwiseOrOp : Relax_Binary<"bitwise_or", "`|`",
    "[12, 12, -1]", "[10, 3, 5]", "[14, 15, -1]", "Integer">;
def Relax_BitwiseXorOp : Relax_Binary<"bitwise_xor", "`^`",
    "[12, 12, -1]", "[10, 3, 5]", "[6, 15, -6]", "Integer">;
def Relax_LeftShiftOp : Relax_Binary<"left_shift",
    "`<<`; a negative count, or the width or more, shifts every bit out",
    "[1, 3, 1]", "[0, 2, 32]", "[1, 12, 0]", "Integer">;
def Relax_RightShiftOp : Relax_Binary<"right_shift",
    "`>>`, which keeps the sign; counts as in `left_shift`",
    "[8, -8, -8]", "[1, 1, 32]", "[4, -4, -1]", "Integer">;

def Relax_WhereOp : Relax_Operator<"where", "Picks from two tensors by a bool one; all broadcast",
                                   [Relax_IsElementwise]> {
  let description = [{
    Gives `lhs` where the condition holds, and `rhs` elsewhere. Those two have one element type.

    ```mlir
    // %c = i1 [1, 0]
    // %a = f32 [1, 2]
    // %b = f32 9
    %y = relax.where %c, %a, %b
        : !relax.tensor<[2], i1>, !relax.tensor<[2], f32>, !relax.tensor<[], f32> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 9]
    ```
  }];
  let arguments = (ins Relax_Tensor:$condition, Relax_Tensor:$lhs, Relax_Tensor:$rhs);
}

def Relax_AstypeOp : Relax_Operator<"astype", "Converts the elements", [Relax_IsElementwise]> {
  let description = [{
    A float becomes an integer by truncation, saturating; NaN becomes 0.

    ```mlir
    // %x = f32 [-1.9, 300, nan]
    %y = relax.astype %x {dtype = i8} : !relax.tensor<[3], f32> -> !relax.tensor<[3], i8>
    // %y = i8 [-1, 127, 0]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, TypeAttr:$dtype);
}

def Relax_BitcastOp : Relax_Operator<"bitcast",
    "The bits of each element as another numeric type of the same width", [Relax_IsElementwise]> {
  let description = [{
    No bit changes, and neither does the shape.

    ```mlir
    // %x = i8 [-1, 2]
    %y = relax.bitcast %x {dtype = ui8} : !relax.tensor<[2], i8> -> !relax.tensor<[2], ui8>
    // %y = ui8 [255, 2]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, TypeAttr:$dtype);
}

class Relax_Reduction<string mnemonic, string text, string dtypes, string y>
    : Relax_RuleOperator<mnemonic, text,
        "deriveReduction(derivation, DTypes::" # dtypes # ", getAxis(), getKeepdims())"> {
  let description = "Reduces the axes in `axis`, or else all. Negative ones count from the end. " #
    "With `keepdims` they stay, with size 1. The elements are " # Relax_DTypes<dtypes>.text # "." #
    Relax_Example<["// %x = f32 [[1, 2], [3, 4]]",
                   "%y = relax." # mnemonic # " %x {axis = array<i64: 1>}",
                   "    : !relax.tensor<[2, 2], f32> -> !relax.tensor<[2], f32>",
                   "// %y = f32 " # y]>.text;
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axis, UnitAttr:$keepdims);
}

def Relax_SumOp : Relax_Reduction<"sum", "Sum; 0 of nothing", "Number", "[3, 7]">;
def Relax_ProdOp : Relax_Reduction<"prod", "Product; 1 of nothing", "Number", "[2, 12]">;
def Relax_MeanOp : Relax_Reduction<"mean", "Mean", "Number", "[1.5, 3.5]">;
def Relax_MaxOp : Relax_Reduction<"max", "Maximum; the type's least value of nothing", "Any", "[2, 4]">;
def Relax_MinOp : Relax_Reduction<"min", "Minimum; the type's greatest value of nothing", "Any", "[1, 3]">;

class Relax_AlongAxis<string mnemonic, string text, string y>
    : Relax_RuleOperator<mnemonic, text, "deriveAlongAxis(derivation, getAxisAttr().getInt())"> {
  let description = "Normalises floats along `axis`, which counts from the end if it is negative." #
    Relax_Example<["// %x = f32 [1000, 1001]",
                   "%y = relax." # mnemonic # " %x {axis = -1} : !relax.tensor<[2], f32>",
                   "// %y = f32 " # y]>.text;
  let arguments = (ins Relax_Tensor:$x, I64Attr:$axis);
}

def Relax_SoftmaxOp : Relax_AlongAxis<"softmax",
    "`exp(x) / sum(exp(x))` along an axis, without overflow", "[0.2689, 0.7311]">;
def Relax_LogSoftmaxOp : Relax_AlongAxis<"log_softmax", "The logarithm of `softmax`",
    "[-1.313, -0.3133]">;

def Relax_LayerNormOp : Relax_Operator<"layer_norm",
    "`(x - mean) / sqrt(variance + epsilon) * gamma + beta` over some axes"> {
  let description = [{
    `gamma` and `beta` have the sizes of those axes.

    ```mlir
    // %x = f32 [1, 3]
    // %gamma = f32 [2, 2]
    // %beta = f32 [0, 1]
    %y = relax.layer_norm %x, %gamma, %beta {axes = array<i64: -1>, epsilon = 1.0e-9}
        : !relax.tensor<[2], f32>
    // %y = f32 [-2, 3]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_Tensor:$gamma, Relax_Tensor:$beta,
                       DenseI64ArrayAttr:$axes, F64Attr:$epsilon);
}

def Relax_MatmulOp : Relax_Operator<"matmul", "Matrix product, as NumPy's"> {
  let description = [{
    The result has `out_dtype`, or else the operands' element type. Terms are computed and summed in
    the wider of those two types, and for floats in at least 32 bits.

    ```mlir
    // %x = f32 [[1, 2], [3, 4]]
    // %v = f32 [1, 10]
    %y = relax.matmul %x, %v
        : !relax.tensor<[2, 2], f32>, !relax.tensor<[2], f32> -> !relax.tensor<[2], f32>
    // %y = f32 [21, 43]
    ```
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

    ```mlir
    // %x = f32 [[[1, 2, 3]]]
    // %w = f32 [[[1, 10]]]
    %y = relax.conv %x, %w {groups = 1, strides = array<i64: 1>,
        padding = array<i64: 1, 0>, dilation = array<i64: 1>}
        : !relax.tensor<[1, 1, 3], f32>, !relax.tensor<[1, 1, 2], f32>
        -> !relax.tensor<[1, 1, 3], f32>
    // %y = f32 [[[10, 21, 32]]]
    ```
  }];
  let arguments = !con((ins Relax_Tensor:$x, Relax_Tensor:$weight, I64Attr:$groups), Relax_Window,
                       (ins OptionalAttr<TypeAttr>:$out_dtype));
}

class Relax_Pool<string mnemonic, string text, string y>
    : Relax_RuleOperator<mnemonic, text, "derivePool(derivation, windowOf(*this), getSize())"> {
  let description = "Windows of `size` slide as in `conv`. The padding has no effect on a value." #
    Relax_Example<["// %x = f32 [[[-1, 5, 2]]]",
                   "%y = relax." # mnemonic # " %x {size = array<i64: 2>, strides = array<i64: 2>,",
                   "    padding = array<i64: 1, 0>, dilation = array<i64: 1>}",
                   "    : !relax.tensor<[1, 1, 3], f32> -> !relax.tensor<[1, 1, 2], f32>",
                   "// %y = f32 " # y]>.text;
  let arguments = !con((ins Relax_Tensor:$x, DenseI64ArrayAttr:$size), Relax_Window);
}

def Relax_MaxPoolOp : Relax_Pool<"max_pool", "The maximum of each window, channel by channel",
    "[[[-1, 5]]]">;
def Relax_SumPoolOp : Relax_Pool<"sum_pool", "The sum of each window, channel by channel",
    "[[[-1, 7]]]">;

def Relax_PermuteDimsOp : Relax_Operator<"permute_dims", "Reorders the axes; reverses them by default"> {
  let description = [{
    Axis `k` of the result is axis `axes[k]` of the operand. Negative axes count from the end.

    ```mlir
    // %x = f32 [[1, 2], [3, 4]]
    %y = relax.permute_dims %x {axes = array<i64: 1, 0>} : !relax.tensor<[2, 2], f32>
    // %y = f32 [[1, 3], [2, 4]]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axes);
}

def Relax_ExpandDimsOp : Relax_Operator<"expand_dims", "Inserts axes of size 1 at positions of the result"> {
  let description = [{
    Negative positions count from the result's end. It becomes a `reshape`, and so copies nothing.

    ```mlir
    // %x = f32 [1, 2]
    %y = relax.expand_dims %x {axis = array<i64: -1>}
        : !relax.tensor<[2], f32> -> !relax.tensor<[2, 1], f32>
    // %y = f32 [[1], [2]]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, DenseI64ArrayAttr:$axis);
}

def Relax_SqueezeOp : Relax_Operator<"squeeze", "Removes axes of size 1"> {
  let description = [{
    Without `axis`, all of them: the rank is then unknown unless the sizes show it.

    ```mlir
    // %x = f32 [[1, 2]]
    %y = relax.squeeze %x {axis = array<i64: 0>}
        : !relax.tensor<[1, 2], f32> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 2]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, OptionalAttr<DenseI64ArrayAttr>:$axis);
}

def Relax_BroadcastToOp : Relax_Operator<"broadcast_to", "Repeats a tensor to fill a shape"> {
  let description = [{
    The operand's axes are matched with the last of the shape. Each has that size, or size 1.

    ```mlir
    // %x = f32 [1, 2]
    %shape = relax.shape : !relax.shape<[2, 2]>
    %y = relax.broadcast_to %x, %shape
        : !relax.tensor<[2], f32>, !relax.shape<[2, 2]> -> !relax.tensor<[2, 2], f32>
    // %y = f32 [[1, 2], [1, 2]]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_Shape:$shape);
}

def Relax_ConcatOp : Relax_Operator<"concat", "Joins tensors along an axis"> {
  let description = [{
    The tensors have one element type, and the same sizes along every other axis.

    ```mlir
    // %x = f32 [1, 2]
    // %z = f32 [3]
    %y = relax.concat %x, %z {axis = 0}
        : !relax.tensor<[2], f32>, !relax.tensor<[1], f32> -> !relax.tensor<[3], f32>
    // %y = f32 [1, 2, 3]
    ```
  }];
  let arguments = (ins Variadic<Relax_Tensor>:$tensors, I64Attr:$axis);
}

def Relax_StridedSliceOp : Relax_Operator<"strided_slice", "`x[begin:end:stride]` on some axes"> {
  let description = [{
    As in Python, negative bounds count from the end and all are clamped.

    ```mlir
    // %x = f32 [0, 1, 2, 3, 4]
    %begin = relax.shape : !relax.shape<[-4]>
    %end = relax.shape : !relax.shape<[99]>
    %y = relax.strided_slice %x, %begin, %end {axes = array<i64: 0>, strides = array<i64: 2>}
        : !relax.tensor<[5], f32>, !relax.shape<[-4]>, !relax.shape<[99]> -> !relax.tensor<[2], f32>
    // %y = f32 [1, 3]
    ```
  }];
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
  let description = [{
    A negative index counts from the end. One that is out of range is an error.

    ```mlir
    // %x = f32 [5, 6, 7]
    // %i = i64 [-1, 0]
    %y = relax.take %x, %i {axis = 0}
        : !relax.tensor<[3], f32>, !relax.tensor<[2], i64> -> !relax.tensor<[2], f32>
    // %y = f32 [7, 5]
    ```
  }];
  let arguments = (ins Relax_Tensor:$x, Relax_Tensor:$indices, I64Attr:$axis);
}

def Relax_IotaOp : Relax_Operator<"iota", "0, 1, 2 and so on in row-major order, as int64"> {
  let description = [{
    Each element is its own position in the flattened result. Ranges and masks are made from it.

    ```mlir
    %shape = relax.shape : !relax.shape<[2, 2]>
    %y = relax.iota %shape : !relax.shape<[2, 2]> -> !relax.tensor<[2, 2], i64>
    // %y = i64 [[0, 1], [2, 3]]
    ```
  }];
  let arguments = (ins Relax_Shape:$shape);
}

def Relax_ShapeToTensorOp : Relax_Operator<"shape_to_tensor", "A shape as an int64 vector"> {
  let description = [{
    `relax-fold-shape-arithmetic` follows the sizes through the operators that use the result.

    ```mlir
    %shape = relax.shape : !relax.shape<[4, 7]>
    %y = relax.shape_to_tensor %shape : !relax.shape<[4, 7]> -> !relax.tensor<[2], i64>
    // %y = i64 [4, 7]
    ```
  }];
  let arguments = (ins Relax_Shape:$shape);
}

#endif
