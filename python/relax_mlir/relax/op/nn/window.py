"""What convolution and pooling share: how a window slides, and the order of the axes."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....ir.arguments import as_ints, as_list, as_text
from ....ir.origin import located_error
from ....ir.prim_expr import PrimExpr, Size, as_size
from ....ir.sizes import simplify
from ...expr import Expr, Operand
from ..definition import Steps
from ..layout import by_shape, permute_dims, reshape
from .padding import pad

type Ints = int | Sequence[int]
type Sizes = Size | Sequence[Size]


def as_sizes(values: Sizes, what: str) -> list[Size]:
    items = as_list(values, what) if isinstance(values, Sequence) else [values]
    return [simplify(as_size(item, what)) for item in items]


def _per_axis(values: Ints, count: int, what: str, least: int, owner: str) -> tuple[int, ...]:
    numbers = as_ints(values, what)
    if len(numbers) not in (1, count) or min(numbers) < least:
        wanted = f"1 or {count} numbers of at least {least}"
        raise located_error(f"{owner}: {what} needs {wanted}, not {list(numbers)}")
    return numbers if len(numbers) == count else numbers * count


def per_axis(s: Steps, values: Ints, count: int, what: str, least: int = 1) -> tuple[int, ...]:
    """One number stands for every spatial axis."""
    return _per_axis(values, count, what, least, s._name)


def _margins(padding: Sizes, count: int, owner: str) -> list[Size]:
    margins = as_sizes(padding, "padding")
    if len(margins) not in (1, count, 2 * count):
        wanted = f"1, {count} or {2 * count} sizes"
        raise located_error(f"{owner}: padding needs {wanted}, not {len(margins)}")
    return margins * (2 * count // len(margins))


def check_window(owner: str, count: int, padding: Sizes, groups: int = 1, **others: Ints) -> None:
    """Refuses bad arguments where an operator is called, which may be long before it is emitted."""
    _margins(padding, count, owner)
    _per_axis(groups, 1, "groups", 1, owner)
    for what, values in others.items():
        _per_axis(values, count, what, 1, owner)


@dataclass(frozen=True)
class Window:
    strides: tuple[int, ...]
    dilation: tuple[int, ...]
    before: tuple[Size, ...]
    after: tuple[Size, ...]
    channels_last: bool = False

    @staticmethod
    def of(
        s: Steps, data: Expr, strides: Ints, padding: Sizes, dilation: Ints, channels_last: bool
    ) -> Window:
        """`padding` is one margin, one for each axis, or all those before and then all after."""
        count = len(s.ranked(data, 3, "the input", or_more=True)) - 2
        margins = _margins(padding, count, s._name)
        return Window(
            per_axis(s, strides, count, "strides"),
            per_axis(s, dilation, count, "dilation"),
            tuple(margins[:count]),
            tuple(margins[count:]),
            bool(channels_last),
        )

    @property
    def spatial(self) -> slice:
        return slice(1, -1) if self.channels_last else slice(2, None)

    def slid(self, data: Expr, fill: Operand) -> tuple[Expr, dict[str, Any]]:
        """The operand and attributes of a core operator, whose margins must be constants."""
        window, margins = self, (*self.before, *self.after)
        if any(isinstance(margin, PrimExpr) for margin in margins):
            pairs = [n for pair in zip(self.before, self.after, strict=True) for n in pair]
            widths = [0, 0, *pairs, 0, 0] if self.channels_last else [0, 0, 0, 0, *pairs]
            none = (0,) * len(self.strides)
            data, window = pad(data, widths, pad_value=fill), replace(self, before=none, after=none)
        return data, {
            "strides": window.strides,
            "padding": (*window.before, *window.after),
            "dilation": window.dilation,
            "channels_last": window.channels_last,
        }


def layout_axes(layout: str) -> list[str]:
    """Those of "NCHW16c" are N, C, H, W and 16c, which is the inner part of C."""
    axes = re.findall(r"[A-Z]|[1-9]\d*[a-z]", as_text(layout, "a layout"))
    letters = [axis[-1] for axis in axes]
    is_whole = "".join(axes) == layout and len(set(letters)) == len(letters)
    if not is_whole or not all(letter.upper() in letters for letter in letters):
        raise located_error(f"'{layout}' is not a layout, as 'NHWC' and 'NCHW16c' are")
    return axes


def relaid(x: Expr, layout: str, wanted: str) -> Expr:
    """`x`, whose axes `layout` names, with its axes in another order or in other tiles."""
    old, new = layout_axes(layout), layout_axes(wanted)
    whole = [axis for axis in new if axis.isupper()]
    if sorted(whole) != sorted(axis for axis in old if axis.isupper()):
        raise located_error(f"the layouts '{layout}' and '{wanted}' must have the same letters")
    if sorted(old) == sorted(new):
        return x if old == new else permute_dims(x, [old.index(axis) for axis in new])

    def in_pairs(axes: list[str]) -> list[str]:
        return [axis for big in whole for axis in (big, *(x for x in axes if x[-1] == big.lower()))]

    def expand(var: Expr, shape: Sequence[Size]) -> Expr:
        if len(shape) != len(old):
            raise located_error(f"the layout '{layout}' does not fit the shape {shape}")
        totals = {
            big: math.prod(n for x, n in zip(old, shape, strict=True) if x[-1].upper() == big)
            for big in whole
        }
        tiles = {axis[-1].upper(): int(axis[:-1]) for axis in new if not axis.isupper()}
        sizes = [
            totals[x] // tiles.get(x, 1) if x.isupper() else int(x[:-1]) for x in in_pairs(new)
        ]
        parted = reshape(relaid(var, layout, "".join(in_pairs(old))), sizes)
        return relaid(parted, "".join(in_pairs(new)), wanted)

    return by_shape("layout", x, expand)


def in_layout(
    count: int, data: Expr, layout: str, out_layout: str | None, run: Callable[[Expr, bool], Expr]
) -> Expr:
    """Calls `run(x, channels_last)` on `data` in one of the two layouts of the core operators."""
    spatial = "DHW"[-count:]
    channels_last = as_text(layout, "a layout").endswith("C")
    core = f"N{spatial}C" if channels_last else f"NC{spatial}"

    def expand(x: Expr, sizes: Sequence[Size]) -> Expr:
        if len(sizes) != len(layout_axes(layout)):
            raise located_error(f"the layout '{layout}' does not fit the shape {sizes}")
        return relaid(run(relaid(x, layout, core), channels_last), core, out_layout or layout)

    return by_shape("layout", data, expand)
