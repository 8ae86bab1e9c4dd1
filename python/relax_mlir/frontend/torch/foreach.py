"""The `_foreach_` operators of optimizers and of gradient clipping, traced a tensor at a time."""

from collections.abc import Callable
from typing import Any

import torch

_PREFIX = "aten::_foreach_"

#: Those that differ from PyTorch's function of the same name.
_SINGLE: dict[str, Callable[..., Any]] = {
    "addcdiv": lambda x, a, b, value=1: x + value * a / b,
    "addcmul": lambda x, a, b, value=1: x + value * a * b,
    "copy": torch.ops.aten.copy,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": lambda x, ord=2, dtype=None: torch.linalg.vector_norm(x, ord, dtype=dtype),
    "zero": torch.zeros_like,
}


def rule_for(target: torch._ops.OpOverload) -> Callable[..., list[Any]] | None:
    name = target._schema.name.removeprefix(_PREFIX)
    if name == target._schema.name or not (single := _SINGLE.get(name, getattr(torch, name, None))):
        return None

    def one_by_one(*args: Any, **kwargs: Any) -> list[Any]:
        # Only here does a tensor hold a number for each call.
        if name.startswith("addc") and target._overloadname == "Tensor":
            args = *args[:3], args[3].unbind()
        count = next(len(each) for each in args if isinstance(each, list | tuple))
        columns = (each if isinstance(each, list | tuple) else [each] * count for each in args)
        return [single(*row, **kwargs) for row in zip(*columns, strict=True)]

    return one_by_one
