"""Passes over kernels. `FooBar(option=value)` is the registered pass `tir-foo-bar`."""

from collections.abc import Callable

from ..transform import Pass, pass_factories


def __getattr__(name: str) -> Callable[..., Pass]:
    factories = {} if name.startswith("_") else pass_factories("tir")
    if name not in factories:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return factories[name]


def __dir__() -> list[str]:
    return sorted(pass_factories("tir"))
