"""Random numbers, from the counter-based generator Threefry-2x32 with 20 rounds.

A draw asks the runtime for its key, which is an effect, so no pass merges, moves or drops one. Each
element is then a pure function of that key and of its own position, whatever the schedule.
"""

import math
from collections.abc import Sequence
from typing import Any

from ... import te
from ...ir.arguments import FLOATS, DTypeLike, as_dtype, as_float, as_int
from ...ir.prim_expr import PrimExpr
from ...ir.struct_info import TensorStructInfo
from ...runtime.randomness import KEY_FUNCTION
from ..expr import Expr
from .arithmetic import cos, log, right_shift, sqrt
from .creation import iota
from .definition import Steps, expansion, working_dtype
from .effects import call_packed
from .layout import ShapeOperand

__all__ = ["normal", "uniform"]

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = 0x1BD11BDA
#: Odd, and far from any small multiple of a seed: the keys of a seed's draws are this far apart.
_KEY_STEP = 0x9E3779B97F4A7C15
_SIGNIFICANT_BITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}


def _halves(word: PrimExpr) -> list[PrimExpr]:
    return [word.astype("uint32"), (word >> 32).astype("uint32")]


def _threefry(key: Sequence[PrimExpr], counter: Sequence[PrimExpr]) -> PrimExpr:
    keys = [*key, key[0] ^ key[1] ^ _PARITY]
    x, y = counter[0] + keys[0], counter[1] + keys[1]
    for group in range(1, 6):
        for rotation in _ROTATIONS[(group - 1) % 2]:
            x = x + y
            y = (y << rotation | y >> 32 - rotation) ^ x
        x, y = x + keys[group % 3], y + keys[(group + 1) % 3] + group
    return x.astype("uint64") | y.astype("uint64") << 32


def _draw(s: Steps, shape: ShapeOperand, seed: int | None) -> Expr:
    """64 random bits for each element."""

    def generate(state: te.Tensor, positions: te.Tensor) -> Any:
        def element(*at: PrimExpr) -> PrimExpr:
            own = state[0] if seed is None else te.const(as_int(seed, "seed") % 2**64, "uint64")
            key = own + state[1] * te.const(_KEY_STEP, "uint64")
            return _threefry(_halves(key), _halves(positions(*at).astype("uint64")))

        return te.compute(positions.shape, element, "bits")

    state = call_packed(KEY_FUNCTION, sinfo_args=TensorStructInfo([2], "uint64"))
    return s.te(generate, state, iota(shape))


def _fraction(word: Expr, width: int, bits: int, dtype: str) -> Expr:
    """The highest `bits` of an unsigned word, as a number from 0 up to 1."""
    whole = right_shift(word, width - bits).astype("int32" if bits < 32 else "int64")
    return whole.astype(dtype) * 2.0**-bits


@expansion
def uniform(
    s: Steps,
    shape: ShapeOperand,
    low: float = 0.0,
    high: float = 1.0,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Expr:
    """Numbers from `low` up to `high`. Impure. `seed` takes the place of the executable's."""
    target = s.one_of("dtype", as_dtype(dtype), FLOATS)
    unit = _fraction(_draw(s, shape, seed), 64, _SIGNIFICANT_BITS[target], working_dtype(target))
    start = as_float(low, "low")
    return s.cast(unit * (as_float(high, "high") - start) + start, target)


@expansion
def normal(
    s: Steps,
    shape: ShapeOperand,
    mean: float = 0.0,
    scale: float = 1.0,
    dtype: DTypeLike = "float32",
    seed: int | None = None,
) -> Expr:
    """Gaussian numbers, by Box and Muller's transform. Otherwise as `uniform`."""
    target = s.one_of("dtype", as_dtype(dtype), FLOATS)
    bits, wide = _draw(s, shape, seed), working_dtype(target)
    # Half a step keeps the logarithm finite.
    radius = sqrt(log(_fraction(bits, 64, 31, wide) + 2.0**-32) * -2)
    angle = _fraction(bits.astype("uint32"), 32, 31, wide) * (2 * math.pi)
    return s.cast(radius * cos(angle) * as_float(scale, "scale") + as_float(mean, "mean"), target)
