"""Weights of a few bits that a user decodes in TE stay packed, whatever their layout."""

import math
import re

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, normal
from compiling import all_paths, module_of, tuned_paths
from relax_mlir import relax, te, tir
from relax_mlir.relax import op

N, K, BLOCK = 136, 256, 32
TABLE = np.sort(normal(16, seed=5))


def codes_and_scales(bits=4, rows=N, columns=K):
    rng = np.random.default_rng(1)
    codes = rng.integers(0, 1 << bits, (rows, columns), np.uint8)
    scales = rng.uniform(0.16, 1.6, (rows, columns // BLOCK)) / (1 << bits)
    return codes, scales.astype("float16")


def join(codes, bits, dtype):
    """Neighbours along the last axis in one word, the first in its lowest bits."""
    count = 8 * np.dtype(dtype).itemsize // bits
    parts = codes.reshape(*codes.shape[:-1], -1, count).astype(dtype)
    return (parts << (bits * np.arange(count)).astype(dtype)).sum(-1, dtype=dtype)


def scaled(values, scales):
    return values.astype("float32") * np.repeat(scales.astype("float32"), BLOCK, -1)


def bits_at(word, position, bits):
    return (word >> (position * bits).astype(word.dtype)) & ((1 << bits) - 1)


def along_rows(dtype, bits=4):
    def make(bb, wrap, rows=N, columns=K):
        codes, scales = codes_and_scales(bits, rows, columns)
        count, middle = 8 * np.dtype(dtype).itemsize // bits, 1 << (bits - 1)

        def decode(words, s):
            def element(n, k):
                code = bits_at(words[n, k // count], k % count, bits).astype("float32")
                return (code - middle) * s[n, k // BLOCK].astype("float32")

            return te.compute((rows, columns), element)

        weight = bb.emit_te(decode, wrap(join(codes, bits, dtype)), wrap(scales))
        return weight, scaled(codes.astype(int) - middle, scales)

    return make


def along_columns(bb, wrap):
    """Eight outputs share a word."""
    codes, scales = codes_and_scales()

    def decode(words, s):
        def element(n, k):
            code = bits_at(words[k, n // 8], n % 8, 4).astype("int32") - 8
            return code.astype("float32") * s[k // BLOCK, n].astype("float32")

        return te.compute((N, K), element)

    words = join(np.ascontiguousarray(codes.T), 4, "uint32")
    weight = bb.emit_te(decode, wrap(words), wrap(np.ascontiguousarray(scales.T)))
    return weight, scaled(codes.astype(int) - 8, scales)


def halves_of_blocks(bb, wrap):
    """Each byte holds the elements `j` and `j + 16` of a block. Three calls and a reshape."""
    codes, scales = codes_and_scales()
    blocks = codes.reshape(N, -1, 2, BLOCK // 2)

    def unpack(data):
        def element(n, block, j):
            byte = data[n, block, j % 16]
            return tir.if_then_else(j < 16, byte & 15, byte >> 4)

        return te.compute((N, K // BLOCK, BLOCK), element)

    unpacked = bb.emit_te(unpack, wrap(blocks[:, :, 0] | blocks[:, :, 1] << 4))
    weight = (unpacked.astype("float32") - 8) * wrap(scales[..., None]).astype("float32")
    return op.reshape(weight, [N, K]), scaled(codes.astype(int) - 8, scales)


def through_table(bb, wrap):
    codes, scales = codes_and_scales()

    def decode(data, s, table):
        def element(n, k):
            code = bits_at(data[n, k // 2], k % 2, 4)
            return table[code.astype("int64")] * s[n, k // BLOCK].astype("float32")

        return te.compute((N, K), element)

    weight = bb.emit_te(decode, wrap(join(codes, 4, "uint8")), wrap(scales), wrap(TABLE))
    return weight, scaled(TABLE[codes], scales)


def with_offsets(bb, wrap):
    """Two stages in one kernel, and an offset for each block."""
    codes, scales = codes_and_scales()
    offsets = normal(*scales.shape, dtype="float16")

    def decode(data, s, m):
        code = te.compute(
            (N, K), lambda n, k: data[n, k // 2] // (1 + k % 2 * 15).astype("uint8") % 16
        )
        return te.compute(
            (N, K),
            lambda n, k: (
                code[n, k].astype("float32") * s[n, k // BLOCK].astype("float32")
                + m[n, k // BLOCK].astype("float32")
            ),
        )

    weight = bb.emit_te(decode, wrap(join(codes, 4, "uint8")), wrap(scales), wrap(offsets))
    return weight, scaled(codes, scales) + np.repeat(offsets.astype("float32"), BLOCK, -1)


FORMATS = {
    "bytes": (along_rows("uint8"), 4.5),
    "words": (along_rows("uint32"), 4.5),
    "eight bits": (along_rows("uint32", 8), 8.5),
    "two bits": (along_rows("uint8", 2), 2.5),
    "along columns": (along_columns, 4.5),
    "halves of blocks": (halves_of_blocks, 4.5),
    "table": (through_table, 4.5),
    "offsets": (with_offsets, 5),
}
formats = pytest.mark.parametrize("name", FORMATS)


def linear(make, spell=lambda x, w: op.matmul(x, op.permute_dims(w))):
    found = []

    def body(bb, x):
        weight, expected = make(bb, relax.const)
        found.append(expected)
        return spell(x, weight)

    return module_of(body, x=["m", K]), found[0]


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
