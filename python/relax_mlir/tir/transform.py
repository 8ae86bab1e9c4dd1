"""Passes over kernels. `FooBar(option=value)` is the registered pass `tir-foo-bar`."""

from collections.abc import Callable

from ..transform import Pass, pass_factories, pass_factory
from ..transform import prim_func_pass as prim_func_pass


def __getattr__(name: str) -> Callable[..., Pass]:
    return pass_factory("tir", name)


def __dir__() -> list[str]:
    return sorted(pass_factories("tir"))
