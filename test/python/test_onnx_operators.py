"""Small ONNX graphs against ONNX Runtime. Each is compiled once, and run at several sizes."""

import math
import re

import numpy as np
import onnx.parser
import onnxruntime
import pytest

import relax_mlir as rx
from building import assert_same
from relax_mlir.frontend.onnx import from_onnx, supported_operators

SIZES = [{"n": 1, "m": 2}, {"n": 5, "m": 3}]
X, XY, CUBE = "float[n,m] x", "float[n,m] x, float[m] y", "float[n,4,m] x"
CHANNELS = "float[n,4,m] x, float[4] s, float[4] b"
HEADS = "float[1,2,n,4] x, float[1,2,m,4] k, float[1,2,m,4] v"


def ints(**constants):
    """Constant nodes: a list is a vector, and a number is a scalar."""
    return "".join(
        f"{name} = Constant<value_int{'s' * isinstance(value, list)} = {value}>() "
        for name, value in constants.items()
    )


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


# Too new for ONNX Runtime: the formulas are those of the specification.
FORMULAS = {
    "Expm1(x)": np.expm1,
    "Log1p(x)": np.log1p,
    "Swish(x)": lambda x: x / (1 + np.exp(-x)),
    "SwiGLU(x, x)": lambda x: x * x / (1 + np.exp(-x)),
    "GeGLU(x, x)": lambda x: x * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
}


@pytest.mark.parametrize("call", FORMULAS)
def test_against_the_specification(call):
    x = np.array([-0.9, -1e-10, 0, 1e-10, 0.3, 20], np.float32)
    result = rx.compile(from_onnx(model_of(29, "float[n] x", f"out = {call}")))(x)
    np.testing.assert_allclose(result, FORMULAS[call](x.astype(np.float64)), rtol=1e-5)


def test_gemm_of_any_rank_since_opset_29():
    nodes = "out = Gemm<transA = 1>(x, w) out2 = Gemm<transA = 1>(v, w)"
    model = model_of(29, "float[2,3,4] x, float[3] v, float[3,5] w", nodes)
    x, v, w = random_inputs(model, {}, 0).values()
    assert_same(rx.compile(from_onnx(model))(x, v, w), [x.mT @ w, v @ w])


def test_broadcasting_before_opset_7():
    model = model_of(6, "float[2,3,4] x, float[3] y", "out = Add<broadcast = 1, axis = 1>(x, y)")
    inputs = random_inputs(model, {}, 0)
    assert_same(rx.compile(from_onnx(model))(**inputs), inputs["x"] + inputs["y"][:, None])


def test_every_supported_operator_is_tested_and_documented(root):
    tested = {node.op_type for case in CASES.values() for node in model_of(*case).graph.node}
    tested |= {call.partition("(")[0] for call in FORMULAS}
    assert set(supported_operators()) == tested
    documented = set(re.findall(r"\w+", (root / "docs" / "onnx.md").read_text()))
    assert set(supported_operators()) <= documented
