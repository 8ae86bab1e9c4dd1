"""What the compiler did with each kernel."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

__all__ = ["Explanation", "KernelPaths"]


@dataclass(frozen=True)
class KernelPaths:
    """The faster paths that one kernel took, and the reason for each that it missed."""

    kernel: str
    #: Where its first call came from, as `model.py:14:9`; empty if that is unknown.
    origin: str
    calls: int
    #: Whether it runs only when the model is loaded.
    at_load: bool
    taken: tuple[str, ...]
    missed: Mapping[str, str]

    def __str__(self) -> str:
        facts = [self.origin, f"{self.calls} calls" * (self.calls > 1), "at load" * self.at_load]
        where = ", ".join(filter(None, facts))
        name = f"{self.kernel} ({where})" if where else self.kernel
        head = f"{name}: {', '.join(self.taken) or 'plain loops'}"
        return "\n".join([head, *(f"  no {path}: {why}" for path, why in self.missed.items())])


@dataclass(frozen=True)
class Explanation:
    """Every kernel of a compiled model. Print it, or iterate over it."""

    kernels: tuple[KernelPaths, ...]
    #: By kernel, what a tuner may vary, if one asked.
    _tunable: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def _from_json(cls, entries: list[dict[str, Any]]) -> Self:
        def read(taken: list[str], missed: list[tuple[str, str]], **rest: Any) -> KernelPaths:
            return KernelPaths(taken=tuple(taken), missed=dict(missed), **rest)

        tunable = {x["kernel"]: json.loads(x.pop("tunable")) for x in entries if "tunable" in x}
        return cls(tuple(read(**entry) for entry in entries), tunable)

    def __iter__(self) -> Iterator[KernelPaths]:
        return iter(self.kernels)

    def __len__(self) -> int:
        return len(self.kernels)

    def __str__(self) -> str:
        return "\n".join(map(str, sorted(self.kernels, key=lambda kernel: kernel.at_load)))
