"""Two branches of which the run picks one, and conditions that decide a rank.

Ranks are fixed at import, but an exporter writes `x.squeeze(1)` as "if the size is 1, squeeze".
So the nodes that follow are imported in both branches, until their results agree again:

    r = If(c, Squeeze(x), x)                  if c: z = Reshape(Relu(Squeeze(x)), s)
    z = Reshape(Relu(r), s)           ->      else: z = Reshape(Relu(x), s)
    y = Exp(z)                                y = Exp(z)

A branch that cannot be imported, as one of the wrong rank often cannot, fails when it is taken.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import Error
from ...ir.prim_expr import Size
from ...relax import Expr, If, TensorStructInfo, Tuple, Var, op
from ...relax.emitter import Emitter
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import Steps
from .packed import Packed, common_item, pack

#: A bool tensor of one element, or a size that is 0 or 1.
type Condition = Var | Size


class Undecided(Exception):
    """The node can be converted only where the condition is known."""

    def __init__(self, condition: Condition) -> None:
        self.condition = condition


class Disagreement(Exception):
    """The results of two branches cannot be made one."""


def as_condition(steps: Steps, flag: Var) -> Condition:
    """A size, if the flag is a test of shapes."""
    known = steps._emitter.known_elements(flag)
    return known[0] if known and len(known) == 1 else flag


def as_tensor(condition: Condition) -> Expr:
    return condition if isinstance(condition, Var) else size_as_tensor(condition) > 0


@dataclass
class _Result:
    """What is remembered of a value, once its branch has ended."""

    parts: list[TensorStructInfo]
    sequence: Packed | None = None
    elements: list[Size] | None = None

    @property
    def shape(self) -> Sequence[Size | None] | None:
        return self.parts[0].shape


type Agreement = Callable[[_Result, _Result], bool]


def always(first: _Result, second: _Result) -> bool:
    return True


def in_rank(first: _Result, second: _Result) -> bool:
    return first.parts[0].ndim == second.parts[0].ndim >= 0


def in_all_that_is_fixed(first: _Result, second: _Result) -> bool:
    """Whether later nodes lose nothing that they may need to know at import."""
    if first.sequence is not None or not in_rank(first, second):
        return first.sequence is not None
    pairs = zip(first.shape or (), second.shape or (), strict=True)
    is_alike = all(a == b for a, b in pairs if isinstance(a, int) or isinstance(b, int))
    return is_alike and first.elements is None and second.elements is None


class _Branches(Steps):
    def __init__(self, emitter: Emitter) -> None:
        super().__init__(emitter, "If")
        self.results: list[list[_Result]] = []

    def ends_with(self, values: Sequence[Expr]) -> list[Var]:
        tensors: list[Var] = []
        results = []
        for value in values:
            sequence = pack(self, value) if isinstance(value, Tuple | Packed) else None
            parts = list(map(self.emit, [value] if sequence is None else sequence.parts))
            infos = [x.struct_info for x in parts if isinstance(x.struct_info, TensorStructInfo)]
            elements = self._emitter.known_elements(parts[0]) if sequence is None else None
            results.append(_Result(infos, sequence, elements))
            tensors += parts
        self.results.append(results)
        return tensors

    def values(self, joined: Var) -> list[Expr]:
        items, values = iter(self._emitter.items(joined)), list[Expr]()
        for first, second in zip(*self.results, strict=True):
            parts = [self.emit(next(items)) for _ in first.parts]
            if first.sequence is None or second.sequence is None:
                values += parts
                continue
            item = common_item(self, first.sequence.item, second.sequence.item)
            values.append(Packed(parts, first.sequence.dtype, item and item.in_scope(self)))
        return values


class _Fails(Exception):
    def __init__(self, branch: bool, error: Error) -> None:
        self.branch, self.error = branch, error


def either(
    emitter: Emitter, condition: Expr, run: Callable[[bool], Sequence[Expr]], agree: Agreement
) -> list[Expr]:
    """The results of `run(True)` where the condition holds, and else those of `run(False)`."""
    steps = _Branches(emitter)
    condition = steps.emit(op.reshape(condition, []))

    def branch(holds: bool) -> Expr:
        try:
            tensors = steps.ends_with(run(holds))
        except Error as error:
            raise _Fails(holds, error) from None
        if not holds and not all(map(agree, *steps.results)):
            raise Disagreement
        return Tuple(tensors)

    try:
        with emitter.step():
            joined = emitter.evaluate(If(condition, lambda: branch(True), lambda: branch(False)))
            return steps.values(joined)
    except _Fails as failure:
        failed, reason = failure.branch, failure.error
    steps.require(op.not_equal(condition, failed), f"the branch that is taken fails: {reason}")
    try:
        return list(run(not failed))
    except Error:
        raise reason from None
