"""A random module while it is being written."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ... import relax, tir
from ...ir.external import ExternalCode
from ...relax import Expr, Var, op

_ODD_NAMES = ("y", "y", "größe", "a b", "/enc/Add:0", "7", 'q"\\', "%", "名前", "line\nbreak")


@dataclass(frozen=True, eq=False)
class Tensor:
    """Of float32, with known sizes, and elements of a few units."""

    var: Var
    #: Whether its elements are whole numbers that no rounding has touched. Only such a tensor is
    #: given to an op that jumps, such as a comparison, so that right results are always close.
    is_exact: bool

    @property
    def shape(self) -> list[Any]:
        return list(self.var.struct_info.sizes())


type Step = Callable[[Draft, Tensor], None]


class Draft:
    def __init__(self, choose: random.Random, values: Sequence[Step], others: Sequence[Step]):
        self.choose, self.builder = choose, relax.BlockBuilder()
        #: Those that are in scope.
        self.tensors: list[Tensor] = []
        #: Further results of the function, of any kind.
        self.extras: list[Var] = []
        #: A buffer that the function's caller owns.
        self.state: Var | None = None
        self.code: list[ExternalCode] = []
        self.depth = 0
        self._values, self._others, self._serial = values, others, 0
        self._in_dataflow = False

    def chance(self, probability: float) -> bool:
        """False is the simpler way, which is where Hypothesis shrinks to."""
        return self.choose.random() > 1 - probability

    def fresh(self, stem: str) -> str:
        self._serial += 1
        return f"{self.choose.choice(_ODD_NAMES) if self.chance(0.1) else stem}{self._serial}"

    def symbols(self, count: int) -> list[tir.Var]:
        """Their names clash with those of other symbols."""
        return [tir.Var(self.choose.choice(["n", "m", "k", "batch size"])) for _ in range(count)]

    def numbers(self, *shape: int) -> Any:
        generator = np.random.default_rng(self.choose.randrange(1000))
        return generator.integers(-3, 4, shape).astype(np.float32)

    def emit(self, expr: Any) -> Var:
        return self.builder.emit(expr, self.choose.choice(_ODD_NAMES) if self.chance(0.2) else "")

    def add(self, expr: Expr, is_exact: bool) -> Tensor:
        var = self.emit(expr)
        if any(size is None for size in var.struct_info.sizes()):
            sizes = [self.symbols(1)[0] if s is None else s for s in var.struct_info.sizes()]
            var = self.builder.match_cast(var, relax.TensorStructInfo(sizes, "float32"))
        self.tensors.append(Tensor(var, is_exact))
        return self.tensors[-1]

    def add_bounded(self, expr: Expr, is_exact: bool) -> Tensor:
        """For a value that may have grown."""
        return self.add(op.mod(expr, 5.0) if is_exact else op.tanh(expr * 0.25), is_exact)

    def pick(self) -> Tensor:
        return self.tensors[-1 - self.choose.randrange(min(3, len(self.tensors)))]

    def exact(self, x: Tensor) -> Tensor:
        return x if x.is_exact else self.choose.choice([t for t in self.tensors if t.is_exact])

    def sibling(self, x: Tensor) -> Tensor:
        """Another of its shape, and exact if it is."""
        alike = [t for t in self.tensors if t.shape == x.shape and t.is_exact >= x.is_exact]
        return self.choose.choice(alike)

    def axis(self, x: Tensor) -> int:
        return self.choose.randrange(len(x.shape)) - len(x.shape) * self.chance(0.3)

    def grow(self, most: int) -> None:
        for _ in range(self.choose.randint(1, most)):
            is_free = not self._in_dataflow and self.depth < 2
            steps = self._others if is_free and self.chance(0.4) else self._values
            self.choose.choice(steps)(self, self.pick())

    @contextmanager
    def region(
        self, *tensors: Tensor, sees_outside: bool = True, dataflow: bool = False
    ) -> Iterator[None]:
        """What is made inside goes out of scope at the end."""
        outer = self.tensors, self.extras, self.state, self.depth, self._in_dataflow
        self.tensors = [*(self.tensors if sees_outside else ()), *tensors]
        self.extras, self.state = [], self.state if sees_outside else None
        self.depth, self._in_dataflow = self.depth + 1, dataflow
        yield
        self.tensors, self.extras, self.state, self.depth, self._in_dataflow = outer

    def like(self, x: Tensor) -> Tensor:
        """The newest tensor that can stand where `x` does."""
        return next(
            t for t in reversed(self.tensors) if t.shape == x.shape and t.is_exact >= x.is_exact
        )
