"""Weights of a few bits, in several layouts, with their decodings in TE."""

import numpy as np

from building import normal
from compiling import module_of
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


def linear(make, spell=lambda x, w: op.matmul(x, op.permute_dims(w))):
    found = []

    def body(bb, x):
        weight, expected = make(bb, relax.const)
        found.append(expected)
        return spell(x, weight)

    return module_of(body, x=["m", K]), found[0]


def embed_and_project(table):
    def body(bb, ids):
        weight = bb.emit(table(bb))
        rows = bb.emit(op.take(weight, ids, 0))
        return [rows, op.linear(op.tanh(rows), weight)]

    return module_of(body, ids=relax.TensorStructInfo([te.var("n")], "int64"))


def stored_bytes(exe):
    model = exe._instance.packed()
    return sum(a.size for a in model.weights.values()) + sum(a.data.size for a in model.stored)
