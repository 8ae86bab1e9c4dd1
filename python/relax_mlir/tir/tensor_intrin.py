"""Kernels of the user's own that `Schedule.tensorize` puts in the place of loops."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import Error
from ..ir.arguments import as_instance, as_name
from ..ir.function import PrimFunc

_registry: dict[str, TensorIntrin] = {}


@dataclass(frozen=True)
class TensorIntrin:
    """`impl` computes what `desc`, which is one block, does. They have the same parameters."""

    desc: PrimFunc
    impl: PrimFunc

    @staticmethod
    def register(name: str, desc: PrimFunc, impl: PrimFunc, override: bool = False) -> None:
        as_instance(desc, PrimFunc, "desc"), as_instance(impl, PrimFunc, "impl")
        if as_name(name, "an intrinsic's name") in _registry and not override:
            raise Error(f"an intrinsic named '{name}' is registered already; pass override=True")
        _registry[name] = TensorIntrin(desc, impl)

    @staticmethod
    def get(name: str, allow_missing: bool = False) -> TensorIntrin | None:
        if name not in _registry and not allow_missing:
            raise Error(f"no intrinsic named {name!r} is registered")
        return _registry.get(name)
