"""ONNX Runtime's fused and 8-bit operators, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import relax_mlir as rx
from building import normal
from onnx_nodes import assert_agree, compiled, model_of, node
from relax_mlir.frontend.onnx import from_onnx, register_converter
from relax_mlir.frontend.onnx import node as table


def check(nodes, feed, weights=(), tolerance=1e-5, opset=21, **options):
    """With a symbol for the first size of `x`."""
    inputs = feed | {"x": (feed["x"].dtype, ["n", *feed["x"].shape[1:]])}
    model = model_of(nodes, inputs, weights, opset)
    return assert_agree(model, [feed], tolerance, **{"schedule": False} | options)


def arrays(dtype="float32", **shapes):
    return {k: normal(*x, seed=i, dtype=dtype) for i, (k, x) in enumerate(shapes.items())}


def codes(dtype, *shape, seed=0):
    """Of 7 bits if signed, since ONNX Runtime's sums of pairs saturate without VNNI."""
    low, high = (-64, 64) if dtype == "int8" else (0, 256)
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)


def test_activations():
    nodes = [
        node("ms.Gelu", "x", "a"),
        node("ms.BiasGelu", "x b", "c"),
        node("ms.FastGelu", "x", "d"),
        node("ms.FastGelu", "x b", "e"),
        node("ms.QuickGelu", "x", "f"),
        node("ms.QuickGelu", "x", "g", alpha=1.0),
        node("ms.ScaledSiLU", "x", "h", alpha=0.5),
        node("ms.ScaledSiLU", "x s", "i"),
        node("ms.GatedAdd", "x z gate", "j"),
    ]
    check(nodes, arrays(x=[2, 3, 8], z=[2, 3, 8], gate=[2, 3, 1], b=[8], s=[]))


def test_fused_products():
    names = "transA", "transB", "transBatchA", "transBatchB"
    nodes = [
        node(
            "ms.FusedMatMul", "x z", f"y{index}", alpha=0.5, **dict(zip(names, flags, strict=True))
        )
        for index, flags in enumerate(itertools.product((0, 1), repeat=4))
    ]
    nodes += [
        node("ms.FusedMatMul", "x v", "a", transB=1),
        node("ms.TransposeMatMul", "m x", "b", transA=1),
        node("ms.FusedGemm", "m m v", "c", activation="Relu", transB=1, alpha=2.0, beta=0.5),
        node("ms.FusedGemm", "m m", "d", activation="LeakyRelu", activation_alpha=0.25),
        node("ms.FusedGemm", "m m", "e", activation="Tanh", transA=1),
        node("ms.CDist", "m k", "f", metric="euclidean"),
        node("ms.CDist", "m k", "g", metric="sqeuclidean"),
    ]
    check(nodes, arrays(x=[3, 3, 3, 3], z=[3, 3, 3, 3], v=[3], m=[3, 3], k=[5, 3]))


def test_fused_convolutions():
    parameters = {"Clip": [-1.0, 2.0], "HardSigmoid": [0.3, 0.4], "LeakyRelu": [0.1]}
    nodes = [
        node("ms.FusedConv", "x w b", name, activation=name, activation_params=parameters.get(name))
        for name in ("Relu", "Sigmoid", "Tanh", *parameters)
    ]
    nodes.append(node("ms.FusedConv", "x w _ z", activation="Relu", strides=[2, 2], pads=[1] * 4))
    check(nodes, arrays(x=[2, 3, 6, 6], z=[2, 4, 3, 3]), arrays(w=[4, 3, 3, 3], b=[4]))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 2e-3)])
def test_norms(dtype, tolerance):
    nodes = [
        node("ms.SkipLayerNormalization", "x skip g b bias", "a mean factor sum", epsilon=0.1),
        node("ms.SkipLayerNormalization", "x row g", "c"),
        node("ms.SkipSimplifiedLayerNormalization", "x skip g bias", "d _ _ e", epsilon=0.1),
        node("ms.SkipSimplifiedLayerNormalization", "x skip g", "f"),
        node("SimplifiedLayerNormalization", "x g", "h i"),
        node("SimplifiedLayerNormalization", "x row", "j", axis=1, epsilon=0.5, stash_type=1),
        node("ms.GatedRMSNorm", "x half skip", "k"),
        node("ms.GatedRMSNorm", "x g skip", "l", activation="sigmoid"),
    ]
    feed = arrays(dtype, x=[2, 3, 8], skip=[2, 3, 8], row=[3, 8], g=[8], b=[8], bias=[8], half=[4])
    check(nodes, feed, tolerance=tolerance)


def test_embeddings():
    ids = np.array([[1, 9, 3, 0], [4, 4, 2, 7]], "int32")
    feed = {"x": ids, "segments": ids % 2, "mask": np.int32(ids > [[0], [3]]), "at": ids[:1] % 6}
    shapes = {"words": [10, 8], "places": [6, 8], "kinds": [2, 8], "g": [8], "b": [8]}
    weights = arrays(**shapes)
    for seed, (name, shape) in enumerate(shapes.items()):
        weights[f"q{name}"] = codes("uint8", *shape, seed=seed)
        weights[f"s{name}"], weights[f"z{name}"] = np.float32(0.01 + seed / 99), np.uint8(99 + seed)
    q, s, z = (" ".join(prefix + name for name in shapes) for prefix in "qsz")
    nodes = [
        node("ms.EmbedLayerNormalization", "x segments words places kinds g b mask", "a n sum"),
        node("ms.EmbedLayerNormalization", "x _ words places _ g b _ at", "c m", epsilon=0.1),
        node("ms.QEmbedLayerNormalization", f"x segments {q} mask {s} {z}", "d k"),
    ]
    check(nodes, feed, weights)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_operators_on_bytes(dtype):
    """A result that falls between two steps may round either way."""
    feed = {"x": codes(dtype, 2, 4, 5, 6), "v": codes(dtype, 2, 4, 5, 6, seed=1)}
    feed |= {"row": codes(dtype, 6), "pick": normal(5, 6) > 0}
    weights = dict(
        zip(("s", "t", "u", "fine"), np.float32([0.02, 0.03, 0.05, 1 / 256]), strict=True)
    )
    weights |= dict(zip("pqr", np.array([3, 40, 21], dtype), strict=True))
    weights |= {"w": codes("int8", 3, 6, 2, 2), "zero": np.int8(0), "big": np.float32(0.5)}
    pool = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 2]}
    nodes = [
        node("ms.QLinearAdd", "x s p row t q u r", "a"),
        node("ms.QLinearAdd", "x s p v t q u", "b"),
        node("ms.QLinearMul", "x s p v t q u r", "c"),
        node("ms.QLinearLeakyRelu", "x s q t r", "d", alpha=0.25),
        node("ms.QLinearSigmoid", "x s q fine p", "e"),
        node("ms.QLinearSoftmax", "x u q fine p", "f", opset=13, axis=1),
        node("ms.QLinearSoftmax", "x u q fine p", "g", opset=11, axis=2),
        node("ms.QLinearAveragePool", "x s p t q", "h", **pool),
        node(
            "ms.QLinearAveragePool", "x s p t q", "i", count_include_pad=1, channels_last=1, **pool
        ),
        node("ms.QLinearGlobalAveragePool", "x s p t q", "j"),
        node("ms.QLinearGlobalAveragePool", "x s p t q", "k", channels_last=1),
        node("ms.QLinearConcat", "u r x s p v u r", "l", axis=-1),
        node("ms.QLinearWhere", "pick x s p v t q u r", "m"),
        node("ms.NhwcMaxPool", "x", "n", **pool),
        node("ms.QLinearConv", "x s p w s zero big r", "o", channels_last=1),
        node("ms.DequantizeLinear", "x s p", "real"),
        node("ms.QuantizeLinear", "real t q", "again"),
    ]
    check(nodes, feed, weights, tolerance=1)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_products_of_bytes(dtype):
    weights = {"w": codes(dtype, 8, 8), "z": codes(dtype, 8), "z0": codes(dtype)}
    weights |= {"s": abs(normal(8)) / 99, "s0": np.float32(0.01), "b": normal(8, seed=1)}
    weights |= {"p": np.uint8(120), "sums": np.int32(normal(8) * 999), "t": np.float32(0.125)}
    nodes = [
        node("ms.DynamicQuantizeMatMul", "x w s z b", "a"),
        node("ms.DynamicQuantizeMatMul", "x w s0", "c"),
        node("ms.MatMulIntegerToFloat", "q w t s p z b", "d"),
        node("ms.MatMulIntegerToFloat", "q w t s0 _ z0", "e"),
        node("ms.QGemm", "q t p w s z sums", "f", alpha=0.5, transB=1),
        node("ms.QGemm", "q t p w s0 z0", "g", transA=1),
        node("ms.QGemm", "q s0 p w s z sums t p", "h"),
        node("ms.MatMulInteger16", "wide wide", "i"),
    ]
    feed = {"x": normal(2, 3, 8), "q": codes("uint8", 8, 8), "wide": np.int16(normal(4, 4) * 999)}
    check(nodes, feed, weights, schedule=True)


@pytest.mark.parametrize(
    ("dtype", "direction", "inputs", "columns"),
    [("int8", "bidirectional", "b _ h c _", [20]), ("uint8", "reverse", "_ lengths _ _ p", [])],
)
def test_a_quantized_lstm(dtype, direction, inputs, columns):
    count = 1 + (direction == "bidirectional")
    weights = {"w": codes(dtype, count, 6, 20), "r": codes(dtype, count, 5, 20, seed=1)}
    weights |= {"s": abs(normal(count, *columns)) / 200 + 0.002}
    weights |= {"z": np.full((count, *columns), 0 if dtype == "int8" else 125, dtype)}
    weights |= arrays(b=[count, 40], p=[count, 15], h=[count, 1, 5], c=[count, 1, 5])
    weights |= {"lengths": np.int32([4])}
    options = {"hidden_size": 5, "direction": direction}
    lstm = node("ms.DynamicQuantizeLSTM", f"x w r {inputs} s z s z", "y last memory", **options)
    check([lstm], {"x": normal(4, 1, 6)}, weights)


def test_short_sums_of_a_convolution_are_exact():
    """They are taken in floats. The last has the most terms that still are, at their largest."""
    weights = {"each": codes("uint8", 3, 1, 3, 3), "all": codes("uint8", 8, 3, 3, 3)}
    weights |= {"long": np.full((4, 257, 1, 1), 255, "uint8"), "zero": np.uint8(7)}
    nodes = [
        node("ConvInteger", "x each zero zero", "a", group=3, pads=[1] * 4),
        node("ConvInteger", "x all zero", "b", strides=[2, 2]),
        node("ConvInteger", "full long", "c"),
    ]
    feed = {"x": codes("uint8", 2, 3, 7, 9), "full": np.full((1, 257, 1, 2), 255, "uint8")}
    check(nodes, feed, weights, tolerance=0, schedule=True)


def test_quantized_layers_share_their_kernels():
    def kernels(layers):
        nodes, weights = [], {}
        for k in range(layers):
            weights |= {f"w{k}": codes("int8", 32, 32, seed=k), f"s{k}": np.float32(0.01 + k)}
            nodes += [
                node("DynamicQuantizeLinear", f"x{k}", f"q{k} t{k} z{k}"),
                node("MatMulInteger", f"q{k} w{k} z{k}", f"sums{k}"),
                node("Cast", f"sums{k}", f"real{k}", to=1),
                node("Mul", f"t{k} s{k}", f"both{k}"),
                node("Mul", f"real{k} both{k}", f"x{k + 1}"),
            ]
        return len(list(compiled(model_of(nodes, {"x0": normal(4, 32)}, weights)).exe.explain()))

    assert kernels(2) == kernels(4)


def test_adopted_and_dropped_operators():
    weights = {"pads": np.int64([[0, 0, 1, 0, 0, 0, 0, 2]]), "at": np.int32([[1, 2], [0, 0]])}
    weights |= {"one": np.int32(1), "nine": np.int32(9), "from": np.int64([1]), "to": np.int64([2])}
    nodes = [
        node("ms.Pad", "x pads", "a", mode="edge"),
        node("ms.GatherND", "x at", "b"),
        node("ms.GridSample", "x grid", "c", padding_mode="border"),
        node("ms.Trilu", "x", "d", upper=0),
        node("ms.Range", "one nine", "e"),
        node("ms.ExpandDims", "x one", "f"),
        node("Affine", "x", "g", alpha=2.0, beta=1.0),
        node("Scale", "x", "h", scale=3.0),
        node("ScaledTanh", "x", "i", alpha=2.0, beta=0.5),
        node("ParametricSoftplus", "x", "j", alpha=2.0, beta=0.5),
        node("ImageScaler", "x", "k", scale=0.5, bias=[1.0, 2.0, 3.0]),
        node("Crop", "x", "l", border=[1, 0, 2, 1]),
        node("Crop", "x", "m", border=[1, 0, 0, 0], scale=[2, 3]),
        node("DynamicSlice", "x from to", "n"),
    ]
    check(nodes, arrays(x=[2, 3, 4, 5], grid=[2, 3, 3, 2]), weights, opset=9)


def test_linear_attention():
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "state_window": 0}
    nodes = [
        node("ms.LinearAttentionGate", "a bias rate a", "decay beta"),
        node("ms.LinearAttention", "x k x state decay beta", "y next", scale=0.5, **heads),
        node("ms.CausalConvWithState", "x w _ seen", "z kept", ndim=1, activation="silu"),
    ]
    feed = arrays(x=[2, 3, 8], k=[2, 3, 8], a=[2, 3, 2], state=[2, 2, 4, 4], seen=[2, 3, 2])
    check(nodes, feed, arrays(bias=[2], w=[3, 1, 3]) | {"rate": np.float32([-1, -2])})


@pytest.mark.parametrize(
    ("name", "inputs", "attributes"),
    [
        ("MoE", "up _ down b2", {"activation_type": "gelu"}),
        ("MoE", "gated b1 down b2", {"normalize_routing_weights": 1, "swiglu_limit": 2.0}),
        ("QMoE", "q1 s1 b1 q2 s2", {"activation_alpha": 1.7, "activation_beta": 1.0}),
        ("QMoE", "q1 t1 _ q2 t2 b2 _ _ _ z1 z2", {"block_size": 16}),
    ],
)
def test_experts(name, inputs, attributes):
    weights = arrays(up=[4, 32, 32], gated=[4, 64, 32], down=[4, 32, 32], b1=[4, 64], b2=[4, 32])
    for layer, rows in (("1", 64), ("2", 32)):
        weights[f"q{layer}"], weights[f"z{layer}"] = (codes("uint8", 4, rows, n) for n in (16, 1))
        weights[f"s{layer}"], weights[f"t{layer}"] = normal(4, rows) / 9, normal(4, rows, 2) / 9
    if "activation_type" not in attributes:
        attributes |= {"activation_type": "swiglu", "swiglu_fusion": 1}
    feed = arrays(x=[2, 3, 32], logits=[6, 4])
    feed["logits"][:, 2] = -9
    check([node(f"ms.{name}", f"x logits {inputs}", k=2, **attributes)], feed, weights)


def test_a_converter_of_the_user_wins(monkeypatch):
    for name in ("CONVERTERS", "_LOOPS"):
        for key in ("com.microsoft.FastGelu", "RandomNormalLike"):
            monkeypatch.setitem(getattr(table, name), key, getattr(table, name)[key])
    monkeypatch.setattr(table, "_WEAK", set(table._WEAK))
    register_converter("FastGelu", "com.microsoft")(lambda node: node[0] + 1)
    register_converter("RandomNormalLike")(lambda node: node[0] * 2)
    feed = {"x": normal(3)}
    model = model_of([node("ms.FastGelu", "x", "a"), node("RandomNormalLike", "a")], feed)
    np.testing.assert_array_equal(compiled(model)(feed)[0], (feed["x"] + 1) * 2)
    with pytest.raises(rx.Error, match="has a converter already"):
        register_converter("FastGelu", "com.microsoft")(lambda node: node[0])


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (node("ms.QuickGelu", "x", alpha="big"), "the attribute 'alpha' must be a float"),
        (node("ms.QuickGelu", "x", beta=1.0), "the attribute 'beta' is not supported"),
        (node("ms.QuickGelu", "x x"), "input 1, 'x', is not supported"),
        (node("ms.MultiHeadAttention", "x x x"), "the attribute 'num_heads' is missing"),
        (node("ms.MultiHeadAttention", "x x x", num_heads=0), "num_heads must be positive, not 0"),
        (node("ms.MultiHeadAttention", "x x x", num_heads=3), "does not divide into 3 heads"),
        (node("ms.FusedConv", "x x", activation_params=[1]), "'activation_params' must be a float"),
        (node("ms.FusedConv", "x x", activation="Exp"), "activation='Exp' is not supported"),
        (node("ms.MatMulNBits", "x x x", K=4, N=4, block_size=16), "B must be uint8"),
    ],
)
def test_a_bad_node_is_refused_by_name(bad, message):
    bad.name = "culprit"
    with pytest.raises(rx.Error, match=f"node 'culprit'.*{message}"):
        from_onnx(model_of([bad], {"x": normal(4, 4, 4)}))
