"""Small ONNX graphs against ONNX Runtime. Each is compiled once, and run at several sizes."""

import math

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import relax_mlir as rx
from building import assert_same
from relax_mlir.frontend.onnx import from_onnx

SIZES = [{"n": 1, "m": 2, "h": 6, "w": 9}, {"n": 5, "m": 3, "h": 11, "w": 20}]
X, XY, CUBE = "float[n,m] x", "float[n,m] x, float[m] y", "float[n,4,m] x"
CHANNELS = "float[n,4,m] x, float[4] s, float[4] b"
IMAGE = "float[n,4,h,w] x"
STEPS = "float[n,m,3] x, int32[m] i"
HEADS = "float[1,2,n,4] x, float[1,2,m,4] k, float[1,2,m,4] v"


def ints(**constants):
    """Constant nodes: a list is a vector, and a number is a scalar."""
    return "".join(
        f"{name} = Constant<value_int{'s' * isinstance(value, list)} = {value}>() "
        for name, value in constants.items()
    )


def floats(**constants):
    return ints(**constants).replace("value_int", "value_float")


def each(operators, arguments, attributes=""):
    return " ".join(f"out_{name} = {name}{attributes}({arguments})" for name in operators.split())


REDUCE = "ReduceL1 ReduceL2 ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum"

# Name: opset, inputs and nodes. Every value whose name starts with `out` is an output.
CASES = {
    "unary": (
        18,
        X,
        each("Abs Ceil Cos Erf Exp Floor Identity Neg Reciprocal Round Sign Sin Tan", "x"),
    ),
    "of positives": (18, X, "p = Abs(x) " + each("Log Sqrt ReduceLogSum", "p")),
    "not finite": (20, X, "l = Log(x) z = Sub(x, x) d = Div(l, z) " + each("IsNaN IsInf", "d")),
    "activations": (
        22,
        X,
        each("Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Sigmoid Softplus", "x")
        + " "
        + each("Softsign Tanh ThresholdedRelu Shrink Dropout", "x")
        + ' out = Gelu<approximate = "tanh">(x)',
    ),
    "binary": (
        18,
        XY,
        each("Add Sub Mul Div Max Min Sum Mean PRelu Equal Less LessOrEqual Greater", "x, y")
        + " out = GreaterOrEqual(x, y) out2 = Mod<fmod = 1>(x, y) p = Abs(x) out3 = Pow(p, y)",
    ),
    "integers": (18, "int64[n] x", ints(d=-2, e=3) + each("Div Mod", "x, d") + " out = Pow(x, e)"),
    "power of two types": (18, X, ints(e=3) + "out = Pow(x, e)"),
    "logic": (
        18,
        "bool[n,m] a, bool[m] b, float[n,1] x",
        each("And Or Xor", "a, b") + " out = Not(a) y = Neg(x) out2 = Where(b, x, y)",
    ),
    "casts": (
        19,
        X + ", float16[1] h",
        "out = Cast<to = 6>(x) out2 = CastLike(x, h) out3 = Cast<to = 9>(x)",
    ),
    "clip by attributes": (7, X, "out = Clip<min = -0.5>(x)"),
    "clip by inputs": (13, X + ", float top", "out = Clip(x, , top)"),
    "products": (
        13,
        "float[n,m] x, float[4,m] w, float[4] b",
        "out = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, b) out2 = Gemm<transA = 1>(x, x)"
        " out3 = MatMul(b, w)",
    ),
    "einsum": (
        18,
        "float[n,4,m] x, float[m,4] y",
        'out = Einsum<equation = "...ij,jk->...ik">(x, y) out2 = Einsum<equation = "bij,ji">(x, y)',
    ),
    "softmax": (13, CUBE, each("Softmax LogSoftmax Hardmax", "x", "<axis = 1>")),
    "softmax over trailing axes": (11, CUBE, each("Softmax LogSoftmax Hardmax", "x")),
    "reduce by attributes": (11, CUBE, each(REDUCE + " ReduceSumSquare", "x", "<axes = [0, -1]>")),
    "reduce by inputs": (18, CUBE, ints(a=[1]) + each(REDUCE, "x, a", "<keepdims = 0>")),
    "reduce all or nothing": (
        18,
        X,
        "out = ReduceSum(x) out2 = ReduceSum<noop_with_empty_axes = 1>(x)",
    ),
    "extremes": (
        13,
        "float[n,4,m] f",
        "x = Round(f) "
        + each("ArgMax ArgMin GlobalAveragePool GlobalMaxPool", "x")
        + " out = ArgMax<axis = 1, select_last_index = 1, keepdims = 0>(x)",
    ),
    "cumsum": (
        14,
        CUBE,
        ints(a=1) + "out = CumSum(x, a) out2 = CumSum<exclusive = 1, reverse = 1>(x, a)",
    ),
    "layer norm": (
        23,
        XY,
        "out, out2, out3 = LayerNormalization(x, y, y) out4 = LayerNormalization<axis = 0>(x, x)"
        " out5 = RMSNormalization(x, y)",
    ),
    "channel norms": (
        21,
        CHANNELS,
        "v = Exp(s) out = BatchNormalization(x, s, b, b, v) out2 = InstanceNormalization(x, s, b)"
        " out3 = GroupNormalization<num_groups = 2>(x, s, b)"
        " out4 = MeanVarianceNormalization<axes = [1]>(x)",
    ),
    "attention": (23, HEADS, "out = Attention(x, k, v) out2 = Attention<is_causal = 1>(x, x, x)"),
    "rotary": (23, "float[1,2,n,4] x, float[1,n,2] c", "out = RotaryEmbedding(x, c, c)"),
    "losses": (
        13,
        "float[n,4] x, int64[n] i",
        "t = Abs(i) " + each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "x, t"),
    ),
    "shapes": (
        18,
        CUBE,
        each("Shape Size Flatten Transpose", "x") + " out = Shape<start = -2>(x)"
        " out2 = ConstantOfShape<value = int32[1] {7}>(out) out3 = Flatten<axis = 3>(x)",
    ),
    "reshape": (
        18,
        CUBE,
        ints(a=[0, -1], b=[-1, 2, 0]) + "out = Reshape(x, a) out2 = Reshape(x, b)",
    ),
    "reshape by data": (
        18,
        "float[2,n,4] x, bool[1] c",
        ints(a=[0, -1], b=[-1, 4]) + "to = Where(c, a, b) out = Reshape(x, to)",
    ),
    "unit axes by attributes": (
        11,
        X,
        "out = Unsqueeze<axes = [-1, 0]>(x) out2 = Squeeze<axes = [0]>(out)",
    ),
    "unit axes by inputs": (13, X, ints(a=[1]) + "out = Unsqueeze(x, a) out2 = Squeeze(out, a)"),
    "split and concat": (
        18,
        CUBE,
        ints(p=[1, 3]) + "out, out2 = Split<axis = 1>(x, p) out3 = Concat<axis = -1>(x, x)"
        " out4, out5 = Split<axis = 2, num_outputs = 2>(x)",
    ),
    "expand and tile": (
        18,
        "float[n,1] x, float[m] y",
        ints(r=[2, 3]) + "s = Shape(y) out = Expand(x, s) out2 = Tile(out, r)",
    ),
    "range": (
        18,
        "float[n] x, int64 i, float f",
        ints(z=0, d=2) + "c = Size(x) out = Range(z, c, d) out2 = Range(i, c, d)"
        " one = Constant<value_float = 0.5>() top = Cast<to = 1>(c) out3 = Range(f, top, one)",
    ),
    "slice by attributes": (9, X, "out = Slice<starts = [1], ends = [-1], axes = [1]>(x)"),
    "slice backward": (
        13,
        X,
        ints(s=[-99, -1], e=[-999, -999], a=[0, 1], t=[-1, -2]) + "out = Slice(x, s, e, a, t)",
    ),
    "slice by data": (13, "float[n,m] x, int64[2] s, int64[2] e", "out = Slice(x, s, e)"),
    "gather": (
        13,
        "float[4,4,m] x, int64[n,2] i, int64[2,n,m] e",
        "out = Gather<axis = 1>(x, i) out2 = GatherND(x, i) out3 = GatherElements<axis = 1>(x, e)",
    ),
    "scatter": (
        18,
        "float[4,m] x, int64[n,m] e, int64[n,1] i, float[n,m] u",
        'out = ScatterElements<reduction = "add">(x, e, u)'
        ' out2 = ScatterND<reduction = "max">(x, i, u)',
    ),
    "old scatter": (10, "float[4,m] x, int64[1,m] i, float[1,m] u", "out = Scatter(x, i, u)"),
    "one hot": (13, "int64[n] i, float[2] v", ints(d=3) + "out = OneHot<axis = 0>(i, d, v)"),
    "triangles": (14, CUBE + ", int64 k", "out = Trilu(x) out2 = Trilu<upper = 0>(x, k)"),
    "pad": (
        19,
        CUBE,
        ints(p=[0, 2, 1, 0, 1, 0], c=[1, -1, 0, 0, 0, 2], to=[2, 7, 2])
        + " ".join(f'out_{m} = Pad<mode = "{m}">(x, p)' for m in ("edge", "reflect", "wrap"))
        + " out = Pad(x, c) out2 = CenterCropPad(x, to)",
    ),
    "if": (
        18,
        X,
        "s = ReduceSum<keepdims = 0>(x) z = Sub(s, s) c = Less(s, z) out = If(c) <"
        "then_branch = a () => (float[?,?] p) { p = Concat<axis = 0>(x, x) },"
        "else_branch = b () => (float[?,?] q) { q = Neg(x) }> out2 = Exp(out)",
    ),
    "loop": (
        18,
        "float[n] x",
        'c = Size(x) out = Loop(c, "", x) <body = b (int64 i, bool go, float[?] v) => '
        "(bool again, float[?] w) { again = Identity(go) f = Cast<to = 1>(i) t = Add(x, f)"
        " w = Concat<axis = 0>(v, t) }>",
    ),
    "loop with scan outputs": (
        18,
        X,
        ints(most=99) + floats(top=50.0) + "go = Constant<value = bool {1}>() a = Abs(x)"
        " out, out2, out3 = Loop(most, go, a) <body = b (int64 i, bool c, float[?,?] v) =>"
        " (bool again, float[?,?] w, float[?,?] item, int64 index) { w = Add(v, v) index ="
        " Identity(i)"
        " s = ReduceSum<keepdims = 0>(w) again = Less(s, top) k = Shape(w) d = Abs(k) item ="
        " Reshape(w, d) }>",
    ),
    "scan": (
        18,
        "float[m] s, float[n,m] x, float[m,n] y",
        "out, out2 = Scan(s, x, y) <num_scan_inputs = 2, scan_input_axes = [0, -1],"
        " scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],"
        " body = b (float[m] v, float[m] p, float[m] q) => (float[m] w, float[m] r) { w = Add(v,"
        " p) r = Mul(w, q) }>",
    ),
    "recurrent": (
        18,
        STEPS + ", float[2,8,3] w, float[2,8,2] r, float[2,16] b, float[2,m,2] s, float[2,6] p,"
        " float[1,6,3] gw, float[1,6,2] gr, float[1,12] gb, float[1,2,3] rw, float[1,2,2] rr",
        ints(one=1)
        + "len = Shape<end = 1>(x) most = Cast<to = 6>(len) least = Cast<to = 6>(one) lo ="
        " Max(i, least) l = Min(lo, most)"
        ' out, out2, out3 = LSTM<hidden_size = 2, direction = "bidirectional">(x, w, r, b, l, s,'
        " s, p)"
        ' out4, out5 = GRU<hidden_size = 2, direction = "reverse", linear_before_reset = 1>(x,'
        " gw, gr, gb)"
        " out6 = GRU<hidden_size = 2, clip = 0.5>(x, gw, gr, gb, l)"
        ' out7 = RNN<hidden_size = 2, activations = ["LeakyRelu"], activation_alpha = [0.3]>(x,'
        " rw, rr)",
    ),
    "sequences": (
        18,
        CUBE,
        ints(k=-1) + "s = SplitToSequence<axis = 1, keepdims = 0>(x) out = SequenceAt(s, k)"
        " t = SequenceErase(s) u = SequenceInsert(t, out, k) out2 = ConcatFromSequence<axis = 2,"
        " new_axis = 1>(u)"
        " out3 = SequenceLength(t)",
    ),
    "convolution": (
        18,
        IMAGE + ", float[6,4,3,2] k, float[6] b, float[6,2,3,3] g, float[4,1,3,3] d",
        "out = Conv<pads = [1, 0, 2, 1], strides = [2, 1], dilations = [1, 2]>(x, k, b)"
        ' out2 = Conv<group = 2, auto_pad = "SAME_LOWER", strides = [3, 2]>(x, g)'
        ' out3 = Conv<group = 4, auto_pad = "SAME_UPPER">(x, d)',
    ),
    "convolution in one and three axes": (
        11,
        "float[n,2,w] x, float[3,2,4] k, float[1,2,h,3,w] y, float[2,2,2,3,1] c",
        'out = Conv<auto_pad = "VALID", strides = [2]>(x, k) out2 = Conv<pads = [0, 1, 0, 1, 0,'
        " 0]>(y, c)",
    ),
    "transposed convolution": (
        18,
        IMAGE + ", float[4,3,3,2] k, float[6] b",
        "out = ConvTranspose<group = 2, strides = [2, 3], pads = [1, 0, 0, 1], output_padding ="
        " [1, 2], dilations = [2, 1]>(x, k, b)"
        ' out2 = ConvTranspose<auto_pad = "SAME_LOWER", strides = [2, 2]>(x, k)',
    ),
    "pooling": (
        19,
        IMAGE,
        each(
            "AveragePool LpPool",
            "x",
            "<kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1], ceil_mode = 1>",
        )
        + " out, out2 = MaxPool<kernel_shape = [2, 3], strides = [2, 2], dilations = [2, 1],"
        " storage_order = 1>(x)"
        ' out3 = MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_LOWER">(x)'
        ' out4 = AveragePool<kernel_shape = [3, 4], strides = [2, 2], auto_pad = "SAME_UPPER">(x)'
        " out5 = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 2, 0], count_include_pad = 1>(x)"
        " out10 = AveragePool<kernel_shape = [3, 99], strides = [2, 99], ceil_mode = 1,"
        " count_include_pad = 1>(x)"
        " v, i = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x) s = Shape(x)"
        " out6 = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(v, i, s)"
        " out7 = GlobalLpPool<p = 3>(x) out8 = LRN<size = 3, alpha = 0.5>(x) out9 ="
        " LpNormalization<axis = 1>(x)",
    ),
    "resize": (
        19,
        IMAGE,
        floats(s=[1.0, 1.0, 2.0, 0.7], r=[0.0, 0.0, 0.1, -0.2, 1.0, 1.0, 0.8, 1.1])
        + ints(t=[4, 7])
        + 'out = Resize(x, , s) out2 = Resize<mode = "cubic", exclude_outside = 1>(x, , s)'
        ' out3 = Resize<mode = "linear", axes = [2, 3], coordinate_transformation_mode ='
        ' "align_corners">(x, , , t)'
        ' out4 = Resize<mode = "linear", antialias = 1, axes = [2, 3]>(x, , , t)'
        ' out5 = Resize<mode = "linear", axes = [2, 3], keep_aspect_ratio_policy ='
        ' "not_smaller">(x, , , t)',
    ),
    "old resize": (
        9,
        IMAGE,
        "s = Constant<value = float[4] {1, 1, 3, 1.5}>() "
        'out = Upsample(x, s) out2 = Upsample<mode = "linear">(x, s)',
    ),
    "sampling": (
        20,
        IMAGE + ", float[n,3,m,2] g, float[m,4] b, int64[m] i",
        floats(k=4.0) + 'out = GridSample(x, g) out2 = GridSample<mode = "nearest", padding_mode ='
        ' "border">(x, g)'
        ' out3 = GridSample<padding_mode = "reflection", align_corners = 1>(x, g)'
        " z = Sub(i, i) a = Abs(b) r = Mul(a, k) out4 = RoiAlign<output_height = 2,"
        ' coordinate_transformation_mode = "output_half_pixel">(x, r, z)',
    ),
    "blocks": (
        18,
        IMAGE,
        ints(s=[4, 4], k=[2, 3], to=[0, 12, 6], e=[12, 6], z=[0, 0], a=[2, 3], cut=[6, 3])
        + 'out = DepthToSpace<blocksize = 2, mode = "CRD">(x) out2 = SpaceToDepth<blocksize ='
        " 2>(out)"
        " c = Slice(x, z, cut, a) y = Reshape(c, to) out3 = Col2Im(y, s, k)",
    ),
    "order": (
        18,
        "float[n,m] f, bool[n] c, float[n,h,4] b, float[n,2,h] s",
        ints(k=[2])
        + floats(t=[0.1])
        + "x = Round(f) out, out2 = TopK(x, k) out3, out4 = TopK<largest = 0>(x, k)"
        " out5, out6, out7, out8 = Unique<sorted = 0>(f) out9, out10 = Unique<axis = 1>(x)"
        " out11 = NonZero(x) out12 = Compress<axis = 0>(x, c) out13 = NonMaxSuppression(b, s, k,"
        " t, t)",
    ),
    "axes by data": (
        18,
        "float[n,4,m] x, bool[1] c",
        ints(p=[0], q=[-2], s=[-1], e=[-9], w=[2, -1])
        + "a = Where(c, p, q) "
        + each("ReduceMax ReduceLogSumExp", "x, a", "<keepdims = 0>")
        + " out = Unsqueeze(x, a) out2 = Squeeze(out, a) out3 = CumSum(x, a) t = Where(c, s, q)"
        " out4 = Slice(x, s, e, a, t) out5 = Pad(x, w, , a)",
    ),
    "bits": (
        18,
        "uint8[n,m] x, uint8[m] y",
        each("BitwiseAnd BitwiseOr BitwiseXor", "x, y") + " out = BitwiseNot(x)"
        " three = Constant<value = uint8 {3}>() k = BitwiseAnd(y, three)"
        ' out2 = BitShift<direction = "LEFT">(x, k) out3 = BitShift<direction = "RIGHT">(x, k)',
    ),
    "matrices": (
        18,
        "float[n,4,4] x, float[n,m] y",
        "out = Det(x) out2 = EyeLike<k = 1, dtype = 7>(y)",
    ),
    "quantized": (
        21,
        "float[n,4,h] x, float[4] s, int8[4] z, int8[h,m] w, uint8[3,4,2] k",
        floats(big=3.0) + "out = QuantizeLinear(x, s, z) out2 = DequantizeLinear(out, s, z)"
        " out3, out4, out5 = DynamicQuantizeLinear(x) out6 = MatMulInteger(out3, w, out5)"
        " out7 = ConvInteger<pads = [1, 1]>(out3, k, out5, out5)"
        " out8 = QLinearConv(out3, out4, out5, k, out4, out5, big, out5)",
    ),
    "spectra": (
        20,
        "double[n,w,1] x, double[m,h,2] z, double[4] window",
        ints(hop=2)
        + "out = DFT<onesided = 1>(x) out2 = DFT<inverse = 1>(z) out3 = STFT(x, hop, window)",
    ),
}


def model_of(opset, inputs, nodes):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> graph ({inputs}) => () {{ {nodes} }}'
    )
    for name in (name for node in model.graph.node for name in node.output):
        if name.startswith("out"):
            model.graph.output.add(name=name)
    return model


def random_inputs(model, sizes, seed):
    random, arrays = np.random.default_rng(seed), {}
    for value in model.graph.input:
        tensor = value.type.tensor_type
        shape = [sizes.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        numbers = (
            random.standard_normal(shape) if dtype.kind == "f" else random.integers(-3, 4, shape)
        )
        arrays[value.name] = np.asarray(numbers > 0 if dtype.kind == "b" else numbers, dtype)
    return arrays


@pytest.mark.parametrize("name", CASES)
def test_against_onnxruntime(name):
    model = model_of(*CASES[name])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    exe = rx.compile(from_onnx(model))
    for seed, sizes in enumerate(SIZES * 2):
        inputs = random_inputs(model, sizes, seed)
        results = exe(**inputs)
        results = results if isinstance(results, tuple) else [results]
        for output, *pair in zip(
            model.graph.output, results, session.run(None, inputs), strict=True
        ):
            print(output.name, sizes)
            assert_same(*pair, 1e-4)


# NaN, infinities, overflow and underflow, and no elements at all.
EXTREMES = [
    math.nan,
    math.inf,
    -math.inf,
    0,
    1,
    -1,
    0.5,
    -2.5,
    1e-20,
    89,
    -89,
    300,
    -300,
    3e38,
    -3e38,
]


@pytest.mark.parametrize(
    ("operators", "arguments"),
    [
        (
            "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cosh Floor Log Reciprocal Round Sinh Sqrt",
            "x",
        ),
        ("Elu Erf Exp HardSigmoid LeakyRelu Relu Selu Sigmoid Softplus Softsign Tanh", "x"),
        ("Add Div Equal GreaterOrEqual Less Max Min Mul Pow PRelu Sub", "grid, x"),
    ],
)
def test_extreme_values(operators, arguments):
    nodes = (
        ints(a=[1])
        + "s = Shape(x) t = Concat<axis = 0>(s, s) c = Unsqueeze(x, a) grid = Expand(c, t) "
    )
    model = model_of(18, "float[n] x", nodes + each(operators, arguments))
    exe, session = (
        rx.compile(from_onnx(model)),
        onnxruntime.InferenceSession(model.SerializeToString()),
    )
    for x in (np.array(EXTREMES, "float32"), np.zeros(0, "float32")):
        for name, *pair in zip(operators.split(), exe(x), session.run(None, {"x": x}), strict=True):
            print(name)
            assert_same(*pair)


@pytest.mark.parametrize(
    "name",
    [
        "unary",
        "binary",
        "convolution",
        "transposed convolution",
        "cumsum",
        "gather",
        "scatter",
        "scan",
        "matrices",
    ],
)
def test_an_empty_batch_gives_the_shapes_of_any_other(name):
    model = model_of(*CASES[name])
    exe = rx.compile(from_onnx(model))
    empty, one, two = (exe(**random_inputs(model, SIZES[1] | {"n": n}, 0)) for n in range(3))
    for results in zip(empty, one, two, strict=True):
        assert results[0].shape == tuple(
            2 * a - b for a, b in zip(results[1].shape, results[2].shape, strict=True)
        )


# Too new for ONNX Runtime: the formulas are those of the specification.
FORMULAS = {
    "Expm1(x)": np.expm1,
    "Log1p(x)": np.log1p,
    "Swish(x)": lambda x: x / (1 + np.exp(-x)),
    "SwiGLU(x, x)": lambda x: x * x / (1 + np.exp(-x)),
    "GeGLU(x, x)": lambda x: x * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


needs_opset_29 = pytest.mark.skipif(onnx.defs.onnx_opset_version() < 29, reason="an older onnx")


@needs_opset_29
@pytest.mark.parametrize("call", FORMULAS)
def test_against_the_specification(call):
    x = np.array([-0.9, -1e-10, 0, 1e-10, 0.3, 20], np.float32)
    result = rx.compile(from_onnx(model_of(29, "float[n] x", f"out = {call}")))(x)
    np.testing.assert_allclose(result, FORMULAS[call](x.astype(np.float64)), rtol=1e-5)


@needs_opset_29
def test_gemm_of_any_rank_since_opset_29():
    nodes = "out = Gemm<transA = 1>(x, w) out2 = Gemm<transA = 1>(v, w)"
    model = model_of(29, "float[2,3,4] x, float[3] v, float[3,5] w", nodes)
    x, v, w = random_inputs(model, {}, 0).values()
    assert_same(rx.compile(from_onnx(model))(x, v, w), [x.mT @ w, v @ w])


def test_broadcasting_before_opset_7():
    model = model_of(6, "float[2,3,4] x, float[3] y", "out = Add<broadcast = 1, axis = 1>(x, y)")
    inputs = random_inputs(model, {}, 0)
    assert_same(rx.compile(from_onnx(model))(**inputs), inputs["x"] + inputs["y"][:, None])
