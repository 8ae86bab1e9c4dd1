"""Attention by an online softmax, against its definition in float64."""

import subprocess
import sys

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, normal
from compiling import all_paths, module_of, tuned_paths
from relax_mlir import nn, relax
from relax_mlir.nn import spec
from relax_mlir.relax import op

attend = op.nn.scaled_dot_product_attention

# Around a vector, a panel, a block of keys, a chunk of queries and a part of the keys.
LENGTHS = [(0, 5), (3, 0), (1, 1), (1, 300), (7, 9), (8, 96), (17, 97), (130, 130), (40, 600)]


def expected(q, k, v, mask=None, offset=None, window=None):
    q, k, v = (x.astype(float) for x in (q, k, v))
    k, v = (np.repeat(x, q.shape[-3] // x.shape[-3], -3) for x in (k, v))
    scores = q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1])
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    if offset is not None:
        age = np.arange(q.shape[-2])[:, None] + offset - np.arange(k.shape[-2])
        scores = np.where((age >= 0) & (age < (window or np.inf)), scores, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True, initial=-1e300))
    return weights @ v / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


def operands(queries, keys, heads=4, shared=2, width=20, features=13, dtype=np.float32):
    shapes = (heads, queries, width), (shared, keys, width), (shared, keys, features)
    return [normal(2, *shape, seed=seed, dtype=dtype) for seed, shape in enumerate(shapes)]


def attention_module(body, shared=2, dtype="float32", width=20, features=13, **more):
    q, k, v = ["b", 4, "l", width], ["b", shared, "s", width], ["b", shared, "s", features]
    return module_of(body, dtype, q=q, k=k, v=v, **more)


def size(x, axis):
    return x.struct_info.shape[axis]


def the_kernel(run):
    [kernel] = run.explain()
    return kernel


@all_paths
@pytest.mark.parametrize("shared", [1, 2, 4])
def test_full_attention(options, shared):
    run = rx.compile(attention_module(lambda _, *xs: attend(*xs), shared), **options)
    for lengths in LENGTHS:
        xs = operands(*lengths, shared=shared)
        assert_close(run(*xs), expected(*xs))


@tuned_paths
@pytest.mark.parametrize("window", [None, 1, 50])
@pytest.mark.parametrize("from_end", [False, True])
def test_causal_attention(options, window, from_end):
    def body(_, q, k, v):
        offset = size(k, 2) - size(q, 2) if from_end else 0
        return attend(q, k, v, causal_offset=offset, window_size=window)

    run = rx.compile(attention_module(body), **options)
    assert the_kernel(run).taken == ("online softmax",)
    for queries, keys in [*LENGTHS, (300, 200)]:
        xs = operands(queries, keys)
        offset = keys - queries if from_end else 0
        assert_close(run(*xs), expected(*xs, offset=offset, window=window))


@tuned_paths
@pytest.mark.parametrize("dtype", ["bool", "float32"])
@pytest.mark.parametrize("shape", [["b", 1, 1, "s"], ["l", "s"], ["b", 4, "l", "s"]])
def test_masked_attention(options, dtype, shape):
    info = relax.TensorStructInfo(ndim=len(shape), dtype=dtype)

    def body(bb, q, k, v, mask):
        sizes = {"b": size(q, 0), "l": size(q, 2), "s": size(k, 2)}
        known = relax.TensorStructInfo([sizes.get(each, each) for each in shape], dtype)
        return attend(q, k, v, bb.match_cast(mask, known))

    run, rng = rx.compile(attention_module(body, mask=info), **options), np.random.default_rng(0)
    assert the_kernel(run).taken == ("online softmax",)
    for queries, keys in LENGTHS:
        sizes = [{"b": 2, "l": queries, "s": keys}.get(each, each) for each in shape]
        # Whole blocks of keys are hidden, and so are all the keys of some queries.
        mask = (rng.random(sizes) < 0.7) & (np.arange(keys) // 100 % 3 != 1)
        mask &= rng.random([*sizes[:-1], 1]) < 0.9
        if dtype != "bool":
            mask = np.where(mask, normal(*sizes), -np.inf).astype(dtype)
        xs = operands(queries, keys)
        assert_close(run(*xs, mask), expected(*xs, mask))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float64", 1e-12)])
def test_other_types_and_unknown_widths(dtype, tolerance):
    body = lambda _, *xs: attend(*xs, causal_offset=0)  # noqa: E731
    run = rx.compile(attention_module(body, dtype=dtype, width="d", features="f"))
    for lengths, widths in zip(LENGTHS[2:], [(1, 1), (64, 70), (9, 8), (33, 5)] * 2, strict=False):
        xs = operands(*lengths, width=widths[0], features=widths[1], dtype=dtype)
        assert_close(run(*xs), expected(*xs, offset=0), tolerance)


@all_paths
def test_a_hidden_key_may_be_nan(options):
    run = rx.compile(attention_module(lambda _, *xs: attend(*xs, causal_offset=0)), **options)
    for length in 5, 40:
        q, k, v = operands(length, length)
        k[:, :, -1] = np.nan
        result = run(q, k, v)
        assert_close(result[:, :, :-1], expected(q, k, v, offset=0)[:, :, :-1])
        assert np.isnan(result[:, :, -1]).all()


@tuned_paths
def test_a_guard_against_nan_survives_raising(options):
    def body(_, q, k, v):
        weights = op.nn.softmax(q @ op.permute_dims(k, [0, 1, 3, 2]) * 20**-0.5)
        return op.where(op.isnan(weights), 0.0, weights) @ v

    run = rx.compile(attention_module(body, shared=4), **options)
    assert the_kernel(run).taken == ("online softmax",)
    for length in 3, 40:
        q, k, v = operands(length, length, shared=4)
        q[:, :, 1, 0] = np.nan
        assert_close(run(q, k, v), np.nan_to_num(expected(q, k, v)))


@pytest.mark.parametrize(("group", "width"), [(3, 64), (4, 80), (7, 128)])
def test_heads_that_share_keys_have_their_own_masks(group, width):
    def body(_, q, k, v, bias):
        return attend(q, k.astype("float32"), v.astype("float32"), bias)

    stored = relax.TensorStructInfo([2, 2, 600, width], "float16")
    shapes = {"q": [2, 2 * group, 1, width], "k": stored, "v": stored, "bias": [2 * group, 1, 600]}
    q, k, v = operands(1, 600, 2 * group, 2, width, width)
    # Each head sees only a run of keys, so a part may be hidden from some of a group.
    is_seen = abs(np.arange(600) - 40 * np.arange(2 * group)[:, None, None]) < 30
    xs = q, k.astype("float16"), v.astype("float16"), np.where(is_seen, 0, -np.inf).astype("f")
    assert_close(rx.compile(module_of(body, **shapes), threads=2)(*xs), expected(*xs))


def test_threads_share_the_keys_of_a_few_queries():
    shapes = {"q": [1, 16, 8], "k": [1, "s", 8], "v": [1, "s", 8]}
    run = rx.compile(module_of(lambda _, *xs: attend(*xs), **shapes), threads=8)
    xs = normal(1, 16, 8) * 4, normal(1, 5000, 8, seed=1), normal(1, 5000, 8, seed=2)
    assert_close(run(*xs), expected(*xs))


@tuned_paths
def test_layouts_and_an_epilogue_fuse_with_it(options):
    def body(_, q, k, v):
        keys = op.permute_dims(k, [0, 1, 3, 2])
        result = attend(op.permute_dims(q, [0, 2, 1, 3]), keys, v)
        return op.permute_dims(result, [0, 2, 1, 3]) * 2

    mod = module_of(body, q=[2, "l", 4, 20], k=[2, 2, 20, "s"], v=[2, 2, "s", 13])
    run = rx.compile(mod, **options)
    assert the_kernel(run).taken == ("online softmax",)
    for lengths in LENGTHS:
        q, k, v = operands(*lengths)
        result = run(q.swapaxes(1, 2).copy(), k.swapaxes(2, 3).copy(), v)
        assert_close(result, 2 * expected(q, k, v).swapaxes(1, 2))


MEASURE_MEMORY = """
import sys
import numpy as np
import relax_mlir as rx

def kilobytes(name):
    return int(open("/proc/self/status").read().split(name + ":")[1].split()[0])

run, x = rx.load(sys.argv[1]), np.ones((1, 2, 8192, 16), "float32")
open("/proc/self/clear_refs", "w").write("5")
before = kilobytes("VmRSS")
run(x, x, x)
print((kilobytes("VmHWM") - before) * 1024)
"""


def test_no_matrix_of_scores_is_kept(tmp_path):
    shapes = {name: [1, 2, "n", 16] for name in "qkv"}
    mod = module_of(lambda _, *xs: attend(*xs, causal_offset=0), **shapes)
    rx.compile(mod, threads=8).save(tmp_path / "model.so")
    command = [sys.executable, "-c", MEASURE_MEMORY, tmp_path / "model.so"]
    assert int(subprocess.check_output(command)) < 8 << 20


def test_a_decoding_step_copies_only_the_new_row():
    layer = nn.Attention(32, 4, 2, causal=True, rope_theta=1e4, cache_size="room", batch_size=1)
    run = rx.compile(layer.export({"forward": {"position": int, "x": spec.Tensor([1, "n", 32])}}))
    weights = {name: normal(*value.shape) for name, value in layer.state_dict().items()}
    profile = run["forward"].profile(
        normal(1, 1, 32), 4000, **layer.new_state(room=4096), **weights
    )
    assert run.last_call.buffer_copies == 0
    # Only attention is given the rows that came before.
    readers = [each.kernel for each in profile if "position" in each.shapes]
    assert len(readers) == 1 and "attention" in readers[0]
