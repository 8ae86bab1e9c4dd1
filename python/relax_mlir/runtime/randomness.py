"""The state behind random numbers. Compiled code makes the numbers themselves from a key."""

import itertools
import numbers
import secrets
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from ..errors import Error

#: The impure function that a draw calls. lib/Runtime/Model/Effects.c serves it without Python.
KEY_FUNCTION = "relax.random_key"


class Keys:
    """A seed, and the number of draws since it was set."""

    _state: tuple[int, Iterator[int]]

    def __init__(self) -> None:
        self.restart(secrets.randbits(64))

    def restart(self, seed: int) -> None:
        if not isinstance(seed, numbers.Integral) or not -(2**63) <= int(seed) < 2**64:
            raise Error(f"a seed must be an integer of 64 bits, not {seed!r}")
        self._state = int(seed) % 2**64, itertools.count()

    def draw(self) -> NDArray[np.uint64]:
        seed, draws = self._state
        return np.array([seed, next(draws)], np.uint64)
