"""State that is handed from call to call as values, beside a method's own arguments and results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .. import relax


class Effect:
    """Each exported method takes the state after its inputs, and returns the next with its result.

    The function `_initialize_effect` gives the first. While a method is traced, the effect keeps
    the present state, and its own methods replace that.
    """

    def emit_init(self, name_hint: str, builder: relax.BlockBuilder) -> Sequence[relax.Expr]:
        """The first state."""
        raise NotImplementedError

    def create(self, name_hint: str) -> Sequence[relax.Var]:
        """New variables, to be parameters."""
        raise NotImplementedError

    def set_state(self, state_vars: Sequence[relax.Var]) -> None:
        raise NotImplementedError

    def finalize(self) -> Sequence[relax.Expr]:
        """The state at the end of a method."""
        raise NotImplementedError

    def to(self, dtype: str | None = None) -> None:
        """Called by `Module.to`."""


class IOEffect(Effect):
    """What `debug=True` adds: an object that each `debug_func` hands to the next."""

    effect: relax.Expr | None = None

    def emit_init(self, name_hint: str, builder: relax.BlockBuilder) -> Sequence[relax.Expr]:
        return [builder.emit(relax.op.null_value(), name_hint)]

    def create(self, name_hint: str) -> Sequence[relax.Var]:
        return [relax.Var(name_hint, relax.ObjectStructInfo())]

    def set_state(self, state_vars: Sequence[relax.Var]) -> None:
        [self.effect] = state_vars

    def finalize(self) -> Sequence[relax.Expr]:
        last, self.effect = self.effect, None
        assert last is not None
        return [last]


@dataclass
class Object:
    """A value that is no tensor, for `spec.Object`."""

    _expr: relax.Expr
    _name: str = "object"
