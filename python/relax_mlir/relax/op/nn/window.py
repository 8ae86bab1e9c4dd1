"""What convolution and pooling share: how a window slides, and the order of the axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ....ir.arguments import as_ints, as_list, as_text
from ....ir.origin import located_error
from ....ir.prim_expr import PrimExpr, Size, as_size
from ....ir.sizes import simplify
from ...expr import Expr, Operand
from ..definition import Steps
from ..layout import by_shape, permute_dims
from .padding import pad

type Ints = int | Sequence[int]
type Sizes = Size | Sequence[Size]


def as_sizes(values: Sizes, what: str) -> list[Size]:
    items = as_list(values, what) if isinstance(values, Sequence) else [values]
    return [simplify(as_size(item, what)) for item in items]


def per_axis(s: Steps, values: Ints, count: int, what: str, least: int = 1) -> tuple[int, ...]:
    """One number stands for every spatial axis."""
    numbers = as_ints(values, what)
    if len(numbers) not in (1, count) or min(numbers) < least:
        raise s.error(f"{what} needs 1 or {count} numbers of at least {least}, not {list(numbers)}")
    return numbers if len(numbers) == count else numbers * count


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
        margins = as_sizes(padding, "padding")
        if len(margins) not in (1, count, 2 * count):
            raise s.error(f"padding needs 1, {count} or {2 * count} sizes, not {len(margins)}")
        margins *= 2 * count // len(margins)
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


def relaid(x: Expr, layout: str, wanted: str) -> Expr:
    """`x`, whose axes `layout` names, with its axes in another order."""
    if sorted(as_text(layout, "a layout")) != sorted(as_text(wanted, "a layout")):
        raise located_error(f"the layouts '{layout}' and '{wanted}' must have the same letters")
    return x if layout == wanted else permute_dims(x, [layout.index(axis) for axis in wanted])


def in_layout(
    count: int, data: Expr, layout: str, out_layout: str | None, run: Callable[[Expr, bool], Expr]
) -> Expr:
    """Calls `run(x, channels_last)` on `data` in one of the two layouts of the core operators."""
    spatial = "DHW"[-count:]
    channels_last = as_text(layout, "a layout").endswith("C")
    core = f"N{spatial}C" if channels_last else f"NC{spatial}"

    def expand(x: Expr, sizes: Sequence[Size]) -> Expr:
        if len(sizes) != count + 2:
            raise located_error(f"the layout '{layout}' does not fit the shape {sizes}")
        return relaid(run(relaid(x, layout, core), channels_last), core, out_layout or layout)

    return by_shape("layout", data, expand)
