"""What code is compiled for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextvars import ContextVar
from types import MappingProxyType
from typing import Any

from .errors import Error
from .ir.device import VDevice
from .runtime.processor import thread_count

__all__ = ["Target"]

_entered: ContextVar[tuple[Target, ...]] = ContextVar("targets", default=())

type TargetLike = str | Mapping[str, Any] | VDevice | Target


def _parse(text: str) -> dict[str, Any]:
    kind, *words = text.split()
    options = {"kind": kind}
    if kind.startswith("vulkan:"):
        options["kind"], options["device"] = kind.split(":", 1)
    for word in words:
        if not (match := re.fullmatch(r"--?([\w-]+)=([\w.,+-]+)", word, re.ASCII)):
            raise Error(f"unknown target option '{word}'; options are written as -mcpu=NAME")
        options[match[1]] = match[2]
    return options


class Target:
    """`Target("cpu -mcpu=x86-64-v3 -num-cores=4")`, or the same as a dict with a "kind".

    "llvm" is another name for "cpu". Inside `with target:`, it is the default of every pass.
    """

    def __init__(self, target: TargetLike = "cpu", host: TargetLike | None = None) -> None:
        """The host is always a CPU. For a CPU target, its options fill in those left out."""
        if host is not None and not (host := Target(host)).is_cpu:
            raise Error(f"the host must be a CPU, not '{host.kind}'")
        match target:
            case Target():
                options = {"kind": target.kind, **target.options}
            case VDevice():
                options = {"kind": target.kind}
                if target.kind == "vulkan":
                    options["device"] = str(target.index)
            case str() if target.strip():
                options = _parse(target)
            case Mapping() if isinstance(target.get("kind"), str):
                options = dict(target)
            case _:
                raise Error(f'target must be a string such as "cpu", not {target!r}')
        self._kind: str = options.pop("kind")
        options = {**host.options, **options} if host and self.is_cpu else options
        self._options = {str(key): str(value) for key, value in sorted(options.items())}
        if self.is_cpu:
            self._check_cpu_options()

    def _check_cpu_options(self) -> None:
        for key, value in self._options.items():
            if key == "num-cores":
                thread_count(int(value) if value.isdecimal() else value)
            elif key == "mtriple":
                if not re.fullmatch(r"(aarch64|x86_64)(-\w+)?-linux-gnu", value):
                    raise Error(
                        f"there is no back end for '{value}', only for Linux on x86_64 and aarch64"
                    )
            elif key != "mcpu" or not re.fullmatch(r"[\w.-]+(,[\w.-]+)*", value, re.ASCII):
                raise Error(
                    f"unknown target option '-{key}={value}'; there are -mcpu=NAME and -num-cores=N"
                )

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def options(self) -> Mapping[str, str]:
        return MappingProxyType(self._options)

    @property
    def is_cpu(self) -> bool:
        return self.kind in ("cpu", "llvm")

    @property
    def mcpus(self) -> tuple[str, ...]:
        """Each CPU that `-mcpu=A,B` names, as the `cpu` option of a pass takes it."""
        prefix, default = ("aarch64:", "generic") if self.is_foreign else ("", "native")
        names = dict.fromkeys(self._options.get("mcpu", default).split(","))
        return tuple(prefix + name for name in names)

    @property
    def mcpu(self) -> str:
        """The first of them."""
        return self.mcpus[0]

    @property
    def is_foreign(self) -> bool:
        """Whether it is another architecture, whose models are saved here to run there."""
        return self._options.get("mtriple", "").startswith("aarch64")

    @property
    def num_cores(self) -> int | None:
        return int(self._options["num-cores"]) if "num-cores" in self._options else None

    @staticmethod
    def current(allow_none: bool = True) -> Target | None:
        """The target of the innermost `with` on this thread."""
        if not _entered.get() and not allow_none:
            raise Error("no target is set; use `with Target(...)`")
        return _entered.get()[-1] if _entered.get() else None

    def __enter__(self) -> Target:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"-{key}={value}" for key, value in self._options.items())])

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Target) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))
