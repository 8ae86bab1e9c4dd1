"""The frequencies of rotary embeddings, and the ways to stretch them over a longer context."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import Error
from .config import Rotary
from .settings import Settings

type _Floats = NDArray[np.float64]


def _listed(frequencies: _Floats) -> tuple[float, ...]:
    return tuple(frequencies.tolist())


def _blended(plain: _Floats, factor: float, share: ArrayLike) -> tuple[float, ...]:
    """Each is slowed by `factor` to the extent of its `share`."""
    slowed = np.clip(share, 0, 1)
    return _listed(plain * (1 - slowed + slowed / factor))


def _llama3(plain: _Floats, rope: Settings, original: int) -> Rotary:
    low, high = rope.number("low_freq_factor"), rope.number("high_freq_factor")
    turns = plain * original / (2 * math.pi)
    share = (high - turns) / (high - low) if high > low else turns < low
    return Rotary(_blended(plain, rope.number("factor"), share))


def _yarn(plain: _Floats, rope: Settings, original: int, context: int) -> Rotary:
    factor, pairs = rope.number("factor", context / original), len(plain)

    def pair_that_turns(times: float) -> float:
        return pairs * math.log(original / (times * 2 * math.pi), rope.number("rope_theta"))

    def growth(rate: float) -> float:
        return 1 + 0.1 * rate * math.log(max(factor, 1))

    first = pair_that_turns(rope.number("beta_fast", 32))
    last = pair_that_turns(rope.number("beta_slow", 1))
    if rope.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    scale = growth(1)
    if rope.get("mscale", 0) and rope.get("mscale_all_dim", 0):
        scale = growth(rope.number("mscale")) / growth(rope.number("mscale_all_dim"))
    share = (np.arange(pairs) - first) / (last - first or 0.001)
    return Rotary(_blended(plain, factor, share), rope.number("attention_factor", scale))


def _longrope(plain: _Floats, rope: Settings, original: int, context: int) -> Rotary:
    short, long = (plain / rope.numbers(f"{n}_factor", len(plain)) for n in ("short", "long"))
    factor = max(rope.number("factor", context / original), 1)
    scale = rope.number("attention_factor", math.sqrt(1 + math.log(factor, original)))
    return Rotary(_listed(short), scale, _listed(long), original)


def read_rotary(rope: Settings, width: int, context: int) -> Rotary:
    """From Hugging Face's `rope_parameters`, for the `width` elements of a head that turn."""
    if width < 2 or width % 2:
        raise Error(f"'{rope.where}' gives a rotary width of {width}, which must be even")
    if (theta := rope.number("rope_theta")) <= 1:
        raise rope.wrong("rope_theta", "more than 1")
    plain = theta ** -(np.arange(0, width, 2) / width)
    original = rope.size("original_max_position_embeddings", max(context, 2), least=2)
    match kind := rope.text("rope_type", rope.text("type", "default")):
        # Dynamic scaling starts only past the context.
        case "default" | "dynamic":
            return Rotary(_listed(plain))
        case "linear":
            return Rotary(_listed(plain / rope.number("factor")))
        case "llama3":
            return _llama3(plain, rope, original)
        case "yarn":
            return _yarn(plain, rope, original, context)
        case "longrope":
            return _longrope(plain, rope, original, context)
    raise Error(
        f"'{rope.where}' has the rotary scaling '{kind}'; the supported ones are linear, dynamic, "
        "llama3, yarn and longrope"
    )
