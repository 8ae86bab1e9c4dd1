"""The settings that passes run under."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from ..errors import Error
from ..ir.arguments import as_attribute, as_int, as_list, as_mapping, as_name, kind_of
from ..target import Target

_HOOKS = ("enter_pass_ctx", "exit_pass_ctx", "should_run", "run_before_pass", "run_after_pass")
_entered: ContextVar[tuple[PassContext, ...]] = ContextVar("contexts", default=())


def pass_key(name: str) -> str:
    """The same for `FuseOps` and `relax-fuse-ops`."""
    return re.sub(r"^(relax|tir)[-.]|[-_]", "", name).lower()


def _names(names: Iterable[str] | None, what: str) -> tuple[str, ...]:
    return tuple(as_name(name, "a pass's name") for name in as_list(names or (), what))


class PassContext:
    """Holds inside `with context:`, on this thread. A pass written in Python is given it.

    A sequence or a pipeline skips the passes that are disabled, and those above `opt_level` that
    are not required. `config` holds plain data; a dict under a registered pass's name sets that
    pass's options.
    """

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Iterable[object] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        self.opt_level = as_int(opt_level, "opt_level")
        self.required_pass = _names(required_pass, "required_pass")
        self.disabled_pass = _names(disabled_pass, "disabled_pass")
        self.instruments = tuple(as_list(instruments or (), "instruments"))
        self.config: Mapping[str, Any] = MappingProxyType(
            as_attribute(as_mapping(config or {}, "config"), "config")
        )
        #: Where a pass written in Python appends its remarks, if its caller wants them.
        self.remarks: list[str] | None = None
        for instrument in self.instruments:
            if isinstance(instrument, type) or not any(hasattr(instrument, h) for h in _HOOKS):
                hooks = ", ".join(_HOOKS)
                raise Error(
                    f"an instrument is an object with one of {hooks}, not {kind_of(instrument)}"
                )

    @staticmethod
    def current() -> PassContext:
        return _entered.get()[-1] if _entered.get() else PassContext()

    @property
    def target(self) -> Target:
        return Target.current() or Target()

    def __enter__(self) -> PassContext:
        self._notify("enter_pass_ctx")
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])
        self._notify("exit_pass_ctx")

    def _notify(self, hook: str, *arguments: object) -> list[Any]:
        return [getattr(x, hook)(*arguments) for x in self.instruments if hasattr(x, hook)]

    def _requires(self, name: str) -> bool:
        return pass_key(name) in map(pass_key, self.required_pass)

    def _enables(self, name: str, opt_level: int) -> bool:
        is_disabled = pass_key(name) in map(pass_key, self.disabled_pass)
        return not is_disabled and (opt_level <= self.opt_level or self._requires(name))

    def _options_of(self, name: str) -> dict[str, Any]:
        return {
            option: value
            for key, options in self.config.items()
            if isinstance(options, dict) and pass_key(key) == pass_key(name)
            for option, value in options.items()
        }

    def _with_remarks(self, remarks: list[str] | None) -> PassContext:
        context = copy.copy(self)
        context.remarks = remarks
        return context
