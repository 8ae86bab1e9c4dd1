"""What the bytes of each format mean, in TE.

Each is `scale * code + offset`, with a small integer code and one scale for a run of columns. The
compiler knows that form, and nothing of these formats.
"""

from collections.abc import Callable

from .. import nn, relax, te, tir
from ..ir.prim_expr import PrimExpr, Size
from ..ir.weights import Weight
from ..nn.tensor import active_trace, wrap
from .weights import BLOCK_FORMATS, FLOAT_FORMATS, Stored


class _Row:
    """The bytes of one row, in blocks of `size`."""

    def __init__(self, data: te.Tensor, row: PrimExpr, size: int) -> None:
        self._data, self._row, self._size = data, row, size

    def _at(self, block: PrimExpr, offset: PrimExpr | int) -> PrimExpr:
        byte: PrimExpr = self._data[self._row, block * self._size + offset]
        return byte

    def byte(self, block: PrimExpr, offset: PrimExpr | int) -> PrimExpr:
        return self._at(block, offset).astype("int32")

    def signed(self, block: PrimExpr, offset: PrimExpr | int) -> PrimExpr:
        return te.reinterpret("int8", self._at(block, offset)).astype("float32")

    def bits(self, block: PrimExpr, offset: PrimExpr, first: PrimExpr, count: int) -> PrimExpr:
        return (self.byte(block, offset) >> first.astype("int32")) & ((1 << count) - 1)

    def half(self, block: PrimExpr, offset: int) -> PrimExpr:
        word = self.byte(block, offset) | (self.byte(block, offset + 1) << 8)
        return te.reinterpret("float16", word.astype("uint16")).astype("float32")


def _float(code: PrimExpr) -> PrimExpr:
    return code.astype("float32")


def _four_bits(row: _Row, k: PrimExpr, start: int) -> PrimExpr:
    """Sixteen bytes hold a block's first half in their low nibbles."""
    return row.bits(k // 32, start + k % 16, k % 32 // 16 * 4, 4)


def _five_bits(row: _Row, k: PrimExpr, start: int) -> PrimExpr:
    """Four bytes of fifth bits come first."""
    return _four_bits(row, k, start + 4) | (row.bits(k // 32, start + k % 32 // 8, k % 8, 1) << 4)


def _q8_0(row: _Row, k: PrimExpr) -> PrimExpr:
    return row.half(k // 32, 0) * row.signed(k // 32, 2 + k % 32)


def _q4_0(row: _Row, k: PrimExpr) -> PrimExpr:
    return row.half(k // 32, 0) * _float(_four_bits(row, k, 2) - 8)


def _q4_1(row: _Row, k: PrimExpr) -> PrimExpr:
    return row.half(k // 32, 0) * _float(_four_bits(row, k, 4)) + row.half(k // 32, 2)


def _q5_0(row: _Row, k: PrimExpr) -> PrimExpr:
    return row.half(k // 32, 0) * _float(_five_bits(row, k, 2) - 16)


def _q5_1(row: _Row, k: PrimExpr) -> PrimExpr:
    return row.half(k // 32, 0) * _float(_five_bits(row, k, 4)) + row.half(k // 32, 2)


def _with_six_bit_scales(row: _Row, k: PrimExpr, code: PrimExpr) -> PrimExpr:
    """A block has eight runs of 32, and twelve bytes for a scale and a minimum of each.

    The first four runs have six bits of a byte each. The others have a nibble, and the two bits
    that those left.
    """
    block, run = k // 32 // 8, k // 32 % 8

    def scaled(which: int) -> PrimExpr:
        byte = row.byte(block, 4 + 4 * which + run % 4)
        nibble = (row.byte(block, 12 + run % 4) >> (4 * which)) & 15
        six_bits = tir.Select(run < 4, byte & 63, nibble | (byte >> 6 << 4))
        return row.half(block, 2 * which) * _float(six_bits)

    return scaled(0) * _float(code) - scaled(1)


def _paired_runs(row: _Row, k: PrimExpr, start: int) -> PrimExpr:
    """32 bytes hold one run in their low nibbles and the next in their high ones."""
    return row.bits(k // 256, start + k % 256 // 64 * 32 + k % 32, k % 64 // 32 * 4, 4)


def _q4_k(row: _Row, k: PrimExpr) -> PrimExpr:
    return _with_six_bit_scales(row, k, _paired_runs(row, k, 16))


def _q5_k(row: _Row, k: PrimExpr) -> PrimExpr:
    fifth = row.bits(k // 256, 16 + k % 32, k % 256 // 32, 1)
    return _with_six_bit_scales(row, k, _paired_runs(row, k, 48) | (fifth << 4))


def _q6_k(row: _Row, k: PrimExpr) -> PrimExpr:
    """Each half of a block has 64 bytes of nibbles and 32 of bit pairs. A scale serves 16."""
    half = k % 256 // 128
    low = row.bits(k // 256, half * 64 + k % 64, k % 128 // 64 * 4, 4)
    high = row.bits(k // 256, 128 + half * 32 + k % 32, k % 128 // 32 * 2, 2)
    block, run = k // 16 // 16, k // 16 % 16
    return row.half(block, 208) * row.signed(block, 192 + run) * _float((low | (high << 4)) - 32)


_DECODINGS: dict[str, Callable[[_Row, PrimExpr], PrimExpr]] = {
    "Q8_0": _q8_0,
    "Q4_0": _q4_0,
    "Q4_1": _q4_1,
    "Q5_0": _q5_0,
    "Q5_1": _q5_1,
    "Q4_K": _q4_k,
    "Q5_K": _q5_k,
    "Q6_K": _q6_k,
}


def constant(stored: Stored, name: str) -> nn.Tensor:
    """`stored.data` as a weight of the module that is being exported."""
    result: nn.Tensor = wrap(relax.Constant(Weight.view_of(stored.data), name))
    return result


def _kernel(format_: str, rows: int | None, length: Size) -> tir.PrimFunc:
    elements, size = BLOCK_FORMATS[format_]
    data = te.placeholder((te.var("rows") if rows is None else rows, length), "uint8", "data")
    decoded = te.compute(
        (data.shape[0], length // size * elements),
        lambda n, k: _DECODINGS[format_](_Row(data, n, size), k),
        name="decoded",
    )
    return te.create_prim_func([data, decoded])


def decode(data: nn.Tensor, format_: str) -> nn.Tensor:
    """The float32 values of what `constant` gave, or of any number of its rows."""
    if format_ in FLOAT_FORMATS:
        return data if data.dtype == "float32" else data.astype("float32")
    trace, (rows, length) = active_trace(), data.shape
    if (key := (format_, rows if isinstance(rows, int) else None, length)) not in trace.kernels:
        trace.kernels[key] = trace.builder.add_func(_kernel(*key), f"decode_{format_.lower()}")
    result: nn.Tensor = wrap(relax.call_tir(trace.kernels[key], [data.expr]))
    return result
