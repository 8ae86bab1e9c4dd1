"""Choosing the next token from its logits."""

import math
import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error

#: A running sum is slow, so one is taken over the sums of groups and one within a group.
_GROUP = 256


def as_count(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise Error(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def _as_number(value: Any, name: str, most: float) -> float:
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not is_number or not 0 <= value <= min(most, 1e30):
        bounds = f"from 0 to {most}" if most < math.inf else "of at least 0"
        raise Error(f"{name} must be a number {bounds}, not {value!r}")
    return float(value)


def _nucleus(weights: NDArray[np.float32], share: float) -> NDArray[np.intp]:
    """The places of the fewest weights that have `share` of the sum, and of any that tie."""
    total = float(weights.sum())
    # All those below this bound together have less than the rest, so they need no sorting.
    places = np.flatnonzero(weights >= min((1 - share) * total / len(weights), 1))
    candidates = weights[places]
    ranked = np.sort(candidates)[::-1]
    last = np.searchsorted(np.cumsum(ranked, dtype=np.float64), share * total)
    return np.compress(candidates >= ranked[min(int(last), len(ranked) - 1)], places)


class Sampler:
    """Divides by the temperature, keeps the `top_k`, and of those the `top_p`."""

    def __init__(
        self,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> None:
        if temperature is None:
            temperature = 0 if top_k is None and top_p is None and seed is None else 1
        self._temperature = _as_number(temperature, "temperature", math.inf)
        self._top_k = 0 if top_k is None else as_count(top_k, "top_k")
        self._top_p = 1 if top_p is None else _as_number(top_p, "top_p", 1)
        self._random = np.random.default_rng(None if seed is None else as_count(seed, "seed"))

    def _draw(self, weights: NDArray[Any]) -> int:
        if len(weights) > 2 * _GROUP:
            starts = np.arange(0, len(weights), _GROUP)
            start = _GROUP * self._draw(np.add.reduceat(weights, starts))
            return start + self._draw(weights[start : start + _GROUP])
        sums = np.cumsum(weights, dtype=np.float64)
        return int(np.searchsorted(sums, (1 - self._random.random()) * sums[-1]))

    def __call__(self, logits: NDArray[np.float32]) -> int:
        best = int(logits.argmax())
        if not math.isfinite(highest := logits[best]):
            raise Error(f"the model gave a logit of {highest}; its weights may be damaged")
        if self._temperature < 1e-20:
            return best
        tokens = None
        if 0 < self._top_k < len(logits):
            tokens = np.flatnonzero(logits >= np.partition(logits, -self._top_k)[-self._top_k])
            logits = logits[tokens]
        with np.errstate(all="ignore"):
            weights = np.exp((logits - highest) * np.float32(1 / self._temperature))
        if self._top_p < 1:
            places = _nucleus(weights, self._top_p)
            tokens, weights = places if tokens is None else tokens[places], weights[places]
        drawn = self._draw(weights)
        return drawn if tokens is None else int(tokens[drawn])
