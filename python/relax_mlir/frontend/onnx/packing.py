"""Integers that share bytes, and scales that serve blocks of them.

These decodings are in TE, so they join the kernels that read them and the weights stay packed.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ... import te
from ...ir.prim_expr import PrimExpr, Size
from ...relax import Expr
from ...relax.op.definition import Steps


def field(word: PrimExpr, position: PrimExpr, bits: int) -> PrimExpr:
    """The `bits` of an unsigned word at a position among such fields, from its lowest."""
    count = 8 * np.dtype(word.dtype).itemsize // bits
    if count == 1:
        return word
    return word >> (position % count * bits).astype(word.dtype) & (1 << bits) - 1


def unpack(s: Steps, words: Expr, bits: int, length: Size) -> Expr:
    """The first `length` fields of each row, as uint8.

    Bytes of wider words become int32, to count as a decoding.
    """

    def unpacked(packed: te.Tensor) -> Any:
        count = 8 * np.dtype(packed.dtype).itemsize // bits

        def element(*at: PrimExpr) -> PrimExpr:
            code = field(packed(*at[:-1], at[-1] // count), at[-1], bits).astype("uint8")
            return code.astype("int32") if bits == 8 and count > 1 else code

        return te.compute([*packed.shape[:-1], length], element, "codes")

    return s.te(unpacked, words)


def blocks_of(sizes: Sequence[Size], axis: int, block: int) -> list[Size]:
    """The shape of the scales."""
    return [*sizes[:axis], (sizes[axis] + block - 1) // block, *sizes[axis + 1 :]]


def dequantize_blocks(
    s: Steps,
    codes: Expr,
    scales: Expr,
    zeros: Expr | int,
    axis: int,
    block: int,
    **attributes: bool,
) -> Expr:
    """`(code - zero) * scale` in float32. Each `block` codes along `axis` share those two.

    `attributes` go on the kernel.
    """

    def dequantized(x: te.Tensor, scale: te.Tensor, zero: te.Tensor | int) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            owner = *at[:axis], at[axis] // block, *at[axis + 1 :]
            origin = zero if isinstance(zero, int) else zero(*owner).astype("float32")
            return (x(*at).astype("float32") - origin) * scale(*owner).astype("float32")

        return te.compute(x.shape, element, "values")

    return s.te(dequantized, codes, scales, zeros, **attributes)
