"""Weights of a few bits that a user decodes in TE stay packed, whatever their layout."""

import math
import re

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, normal
from compiling import all_paths, module_of, tuned_paths
from packed_formats import (
    FORMATS,
    K,
    N,
    along_rows,
    codes_and_scales,
    embed_and_project,
    join,
    linear,
    stored_bytes,
)
from relax_mlir import relax
from relax_mlir.relax import op

formats = pytest.mark.parametrize("name", FORMATS)


def arrays_made(mod):
    """The bytes of each array that is allocated with a constant size, by where that happens."""
    stages = "relax-legalize,relax-fuse,relax-pack-weights{cpu=x86-64-v3},relax-lift-to-load-time"
    lowered = rx.run_pipeline(mod, stages + ",symbol-dce,relax-bufferize")
    sizes = {"load": [], "call": []}
    for function in re.split(r"\n\s*(?=relax\.func|tir\.prim_func)", str(lowered)):
        place = "load" if "relax.at_load" in function else "call"
        for shape, bits in re.findall(r"tir\.alloc.*<\[([\d, ]+)\], \D+(\d+)>", function):
            sizes[place].append(math.prod(map(int, shape.split(","))) * int(bits) // 8)
    return sizes


@formats
@tuned_paths
def test_product_with_decoded_weights(name, options):
    mod, weight = linear(FORMATS[name][0])
    run = rx.compile(mod, **options)
    for rows in 0, 1, 2, 7, 150:
        x = normal(rows, K)
        assert_close(run(x), x.astype(float) @ weight.T, 2e-5)
    [kernel] = [each for each in run.explain() if not each.at_load]
    assert {"register tiles", "packed weights", "decoding in tiles"} <= {*kernel.taken}


@formats
def test_weights_are_stored_packed_and_never_expanded(name):
    make, bits = FORMATS[name]
    sizes = arrays_made(linear(make)[0])
    padded_rows = 144
    assert sum(sizes["load"]) == padded_rows * K * bits / 8
    assert not sizes["call"]


@all_paths
def test_weights_on_the_left_and_a_second_reader(options):
    def spell(x, weight):
        rows = op.take(weight, relax.const(np.array([3, 0, 135])), axis=0)
        return op.matmul(weight, op.permute_dims(x)), rows

    mod, weight = linear(along_rows("uint8"), spell)
    x = normal(5, K)
    product, rows = rx.compile(mod, **options)(x)
    assert_close(product, weight @ x.T.astype(float), 2e-5)
    assert_close(rows, weight[[3, 0, 135]])
    assert max(arrays_made(mod)["call"]) < N * K


@tuned_paths
def test_weights_that_come_with_the_call(options):
    codes, scales = codes_and_scales()
    arrays, found = [join(codes, 4, "uint32"), scales], []

    def body(bb, x, *given):
        remaining = iter(given)
        weight, expected = along_rows("uint32")(bb, lambda _: next(remaining))
        found.append(expected)
        return op.matmul(x, op.permute_dims(weight))

    words, s = (relax.TensorStructInfo(each.shape, each.dtype) for each in arrays)
    mod = module_of(body, x=["m", K], words=words, scales=s)
    x = normal(9, K)
    assert_close(rx.compile(mod, **options)(x, *arrays), x.astype(float) @ found[0].T, 2e-5)
    assert not arrays_made(mod)["call"]


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_a_tied_matrix_of_floats_is_stored_once_and_no_wider(dtype):
    table = normal(515, 128, dtype=dtype)
    exe = rx.compile(embed_and_project(lambda bb: relax.const(table).astype("float32")))
    for ids in np.array([514, 0, -3]), np.array([7]):
        rows, logits = exe(ids)
        assert (rows == table[ids]).all()
        assert_close(logits, np.tanh(rows.astype("d")) @ table.astype("d").T)
    assert stored_bytes(exe) < 1.15 * table.nbytes


def test_bytes_are_joined_at_load():
    first, second = (np.full((256, 256), value, np.uint8) for value in (1, 2))
    mod = module_of(
        lambda _, x: x + op.concat([relax.const(first), relax.const(second)]), "uint8", x=[512, 256]
    )
    assert [kernel.kernel for kernel in rx.compile(mod).explain() if not kernel.at_load] == ["add"]
