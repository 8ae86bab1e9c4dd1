"""The random choices of a schedule, which a search can record and repeat."""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any


class Sampler:
    def __init__(self, seed: int | None) -> None:
        self.random = random.Random(seed)
        self.decisions: list[Any] = []
        #: What to decide in turn. An entry that is None, or no longer valid, is drawn.
        self.planned: Sequence[Any] = ()

    def decide[T](
        self, given: T | None, is_valid: Callable[[Any], bool], draw: Callable[[], T]
    ) -> T:
        """Raises a ValueError if the `given` decision is not valid."""
        if given is None:
            planned = self.planned[len(self.decisions) :][:1]
            given = planned[0] if planned and is_valid(planned[0]) else draw()
        elif not is_valid(given):
            raise ValueError(given)
        self.decisions.append(given)
        return given

    def factors(self, number: int, count: int, most_innermost: int) -> list[int]:
        """So many whose product is the number."""
        factors = []
        for index in range(count - 1):
            choices = [n for n in divisors(number) if index or n <= most_innermost]
            factors.append(self.random.choice(choices))
            number //= factors[-1]
        return [number, *reversed(factors)]


def are_integers(decision: Any, count: int) -> bool:
    """A decision may come from a file."""
    return isinstance(decision, list) and [*map(type, decision)] == [int] * count


def divisors(number: int) -> list[int]:
    small = [n for n in range(1, min(math.isqrt(number), 1 << 16) + 1) if number % n == 0]
    return sorted({*small, *(number // n for n in small)})
