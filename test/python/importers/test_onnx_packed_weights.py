"""Weights of a few bits and of narrow types: their values, and that they stay packed."""

import ml_dtypes
import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import relax_mlir as rx
from building import assert_same, normal
from onnx_nodes import assert_agree, compiled, model_of, node, paths_of, session_of
from relax_mlir.frontend.onnx import from_onnx

FLOATS = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def random_bytes(*shape, seed=0):
    return np.random.default_rng(seed).integers(256, size=shape).astype("uint8")


def narrow(name, *shape, seed=0):
    dtype = getattr(ml_dtypes, name)
    if name in FLOATS:
        return (normal(*shape, seed=seed) * 2).astype(dtype)
    info = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(seed).integers(info.min, info.max + 1, shape).astype(dtype)


def scales(*shape, dtype="float32"):
    return (abs(normal(*shape, seed=3)) / 20 + 0.01).astype(dtype)


def n_bits(output, K, N, bits, block, zeros=None, more="", dtype="float32", **attributes):
    """A node and its weights."""
    blocks = -(-K // block)
    weights = {
        "b": random_bytes(N, blocks, block * bits // 8),
        "s": scales(N * blocks, dtype=dtype),
    }
    if zeros == "packed":
        weights["z"] = random_bytes(N, -(-blocks * bits // 8), seed=1)
    elif zeros:
        weights["z"] = (normal(N, blocks) + 2 ** (bits - 1)).astype(dtype)
    inputs = f"x {output}b {output}s {f'{output}z' if zeros else '_'} {more}"
    product = node(
        "ms.MatMulNBits", inputs, output, K=K, N=N, bits=bits, block_size=block, **attributes
    )
    return product, {output + name: x for name, x in weights.items()}


def linear(K, *products, dtype="float32", rows=(1, 7), **weights):
    """The model, and inputs for it."""
    for _, own in products:
        weights |= own
    model = model_of([each for each, _ in products], {"x": (dtype, [2, "m", K])}, weights, 23)
    return model, [{"x": normal(2, m, K, dtype=dtype)} for m in rows]


def test_n_bits_in_every_form():
    forms = [(bits, 16, zeros) for bits in (2, 4, 8) for zeros in (None, "packed")]
    forms += [(4, block, "packed") for block in (32, 64, 128, 256)] + [(4, 32, "float")]
    products = [n_bits(f"y{i}", 75, 5, *form) for i, form in enumerate(forms)]
    assert_agree(*linear(75, *products), schedule=False)
    products = [
        # With `g_idx`, ONNX Runtime ignores zero points that are packed.
        n_bits("a", 80, 5, 4, 16, "float", "shuffled"),
        n_bits("b", 80, 5, 4, 16, None, "ordered bias"),
        n_bits("c", 80, 5, 4, 16, "float", "uneven"),
    ]
    ordered = np.arange(80, dtype="int32") // 16
    weights = {"ordered": ordered, "shuffled": ordered[np.arange(80) * 7 % 80], "bias": normal(5)}
    weights["uneven"] = np.int32(random_bytes(80) % 5)
    assert_agree(*linear(80, *products, **weights), schedule=False)
    half = n_bits("y", 64, 5, 4, 32, "packed", dtype="float16")
    assert_agree(*linear(64, half, dtype="float16"), 2e-3, schedule=False)


def bnb4(output, K, N, block, kind):
    weights = {"b": random_bytes((N * K + 1) // 2), "s": scales(-(-N * K // block))}
    options = {"K": K, "N": N, "block_size": block, "quant_type": kind}
    product = node("ms.MatMulBnb4", f"x {output}b {output}s", output, **options)
    return product, {output + name: x for name, x in weights.items()}


def test_bnb4():
    assert_agree(*linear(33, bnb4("a", 33, 7, 16, 0), bnb4("b", 33, 3, 64, 1)), schedule=False)


def qdq(name, K, N, *shape, zeros=False, **attributes):
    weights = {"w": narrow(name, K, N), "s": scales(*shape)}
    weights |= {"z": narrow(name, *shape, seed=1)} if zeros else {}
    decode = node("DequantizeLinear", " ".join(weights), "real", **attributes)
    return (decode, weights), (node("MatMul", "x real"), {})


K, N = 512, 256
#: The nodes, and the bits that a weight needs.
PACKED = {
    "4 bits": ([n_bits("y", K, N, 4, 32, "packed")], 5.25),
    "8 bits": ([n_bits("y", K, N, 8, 128)], 8.25),
    "NF4": ([bnb4("y", K, N, 64, 1)], 4.5),
    "int4": (qdq("int4", K, N, K // 32, N, zeros=True, axis=0, block_size=32), 5.25),
    "float8": (qdq("float8_e4m3fn", K, N, N), 8.1),
}


@pytest.mark.parametrize("name", PACKED)
def test_weights_stay_packed(name):
    products, bits = PACKED[name]
    exe = assert_agree(*linear(K, *products))
    assert "decoding in tiles" in paths_of(exe)
    held = exe._packed()
    size = sum(x.nbytes for x in (*held.weights.values(), *(each.data for each in held.stored)))
    assert size < 1.05 * bits / 8 * K * N


@pytest.mark.parametrize(("steps", "bits", "block"), [(64, 4, 32), (75, 8, 16), (200, 2, 128)])
def test_only_accuracy_level_4_rounds_activations(steps, bits, block):
    products = (n_bits(f"y{n}", steps, 40, bits, block, "packed", accuracy_level=n) for n in (1, 4))
    model, feeds = linear(steps, *products)
    run, session = compiled(model), session_of(model)
    for feed in feeds:
        (exact, rounded), (expected, _) = run(feed), session.run(None, feed)
        assert_same(exact, expected, 1e-4)
        assert 1e-4 < abs(rounded - expected).max() / abs(expected).max() < 0.02


def test_gathering():
    weights = {"s": scales(6, 3), "across": scales(1, 40), "all": scales(1, 1)}
    nodes = []

    def gather(data, zeros=None, scale="s", **attributes):
        name = f"y{len(nodes)}"
        weights.update({f"{name}d": data} | ({} if zeros is None else {f"{name}z": zeros}))
        inputs = f"{name}d x {scale} {'_' if zeros is None else f'{name}z'}"
        nodes.append(
            node("ms.GatherBlockQuantized", inputs, name, **{"block_size": 16} | attributes)
        )

    for bits in (2, 4, 8):
        gather(random_bytes(6, 6 * bits), bits=bits)
        gather(random_bytes(6, 6 * bits), random_bytes(6, -(-3 * bits // 8)), bits=bits)
    for name in ("int4", "uint4"):
        gather(narrow(name, 6, 41))
        gather(narrow(name, 6, 40), narrow(name, 6, 3), gather_axis=1)
        gather(narrow(name, 6, 40), narrow(name, 1, 40), "across", quantize_axis=0, gather_axis=-1)
    gather(narrow("float8_e5m2", 6, 40))
    gather(narrow("float8_e4m3fn", 6, 40), scale="all", block_size=0)
    model = model_of(nodes, {"x": ("int32", ["n", 2])}, weights)
    assert_agree(model, [{"x": np.int32([[0, 5], [-2, 17], [99, -7]])}], schedule=False)


def test_every_code_of_every_type():
    """In rows of whole bytes, and in rows that start within one."""
    weights = {}
    for name in (*FLOATS, *INTEGERS, "float8_e8m0fnu"):
        dtype = getattr(ml_dtypes, name)
        bits = (ml_dtypes.iinfo if name in INTEGERS else ml_dtypes.finfo)(dtype).bits
        for columns in (128, 87):
            codes = np.arange(3 * columns).reshape(3, -1) % (1 << bits)
            weights[f"{name}-{columns}"] = codes.astype("uint8").view(dtype)
        if bits == 8:
            every = weights[f"{name}-128"]
            weights[f"{name}-numbers"] = every[~np.isnan(every)]
    nodes = [node("Cast", name, f"real-{name}", to=1) for name in weights]
    results = compiled(model_of(nodes, {}, weights, 25), schedule=False)({})
    assert_same(results, [x.astype("float32") for x in weights.values()], 0)


def test_quantizing_to_narrow_types():
    """The zero point keeps its type through an operator that only moves it."""
    nodes, weights = [], {"s": np.float32(0.25), "none": np.zeros(0, "int64")}
    for name in ("int4", "uint4", *FLOATS[:4]):
        weights[name] = np.array([name in INTEGERS]).astype(getattr(ml_dtypes, name))
        nodes += [node("Reshape", f"{name} none", f"{name}-z")] * (name not in INTEGERS)
        zero = name if name in INTEGERS else f"{name}-z"
        for saturate in (0, 1):
            codes = f"{name}-{saturate}"
            nodes.append(node("QuantizeLinear", f"x s {zero}", codes, saturate=saturate))
            nodes.append(node("DequantizeLinear", f"{codes} s {zero}", f"{codes}-y"))
    feed = {"x": normal(300) * np.float32(10) ** np.linspace(-6, 5, 300, dtype="float32")}
    model = model_of(nodes, feed, weights)
    expected = ReferenceEvaluator(model).run(None, feed)
    assert_same(compiled(model, schedule=False)(feed), expected, 0)


def test_a_narrow_tensor_of_the_wrong_length_is_refused():
    model = model_of([node("Cast", "w", to=1)], {}, {"w": narrow("int4", 9, 9)})
    model.graph.initializer[0].dims[0] = 10
    with pytest.raises(rx.Error, match=r"'w' does not fit its type, int4\[10, 9\]"):
        from_onnx(model)
