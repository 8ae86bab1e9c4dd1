"""Rotary position embedding."""

from ....ir.prim_expr import Size
from ...expr import Expr, const
from ..definition import Steps, definition, dtype_of, sizes_of
from ..indexing import flip
from ..layout import reshape


@definition
def rotary_embedding(s: Steps, data: Expr, cos: Expr, sin: Expr, interleaved: bool = False) -> Expr:
    """Turns each pair `(a, b)` of the last axis into `(a * cos - b * sin, b * cos + a * sin)`.

    An element of the first half is paired with one of the second, or with its neighbour if
    `interleaved`. `cos` and `sin` broadcast against the other axes. Along the last they have an
    entry for each pair, or one for each element.
    """
    *leading, width = s.ranked(s.floats(data), 1, "the input", or_more=True)
    half = width // 2
    s.check(2 * half, width, f"the last axis must have an even size, not {width}")

    def in_pairs(count: int) -> list[Size]:
        return [half, count] if interleaved else [count, half]

    def aligned(table: Expr) -> Expr:
        *others, entries = s.ranked(table, 1, "a table", or_more=True)
        if entries != width:
            s.check(entries, half, f"a table needs {half} or {width} entries, not {entries}")
        return reshape(table, [*others, *in_pairs(2 if entries == width else 1)])

    pairs = s.emit(reshape(data, [*leading, *in_pairs(2)]))
    signs = const([-1, 1] if interleaved else [[-1], [1]], dtype_of(data))
    swapped = flip(pairs, -1 if interleaved else -2)
    turned = s.emit(pairs * aligned(cos) + swapped * (aligned(sin) * signs))
    return reshape(turned, [*sizes_of(turned)[:-2], width])
