"""The kinds of nodes in `kernel.body`, by TVM's names, for `isinstance` and to make them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..ir.prim_expr import PrimExpr, as_expr, binary
from . import intrinsics
from . import statements as s
from .blocks import ScriptBlock


class _Operation(type):
    """An expression is an instance of the class for its operation."""

    ops: tuple[str, ...]
    make: Callable[..., PrimExpr]

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, PrimExpr) and instance.op in cls.ops

    def __call__(cls, *args: Any) -> PrimExpr:
        return cls.make(*args)


def _operation(name: str, ops: str, make: Callable[..., PrimExpr] | None = None) -> _Operation:
    maker = staticmethod(make or functools.partial(binary, ops))
    return _Operation(name, (), {"ops": tuple(ops.split()), "make": maker})


def _divide(a: Any, b: Any) -> PrimExpr:
    return binary("div", a, b) if "float" in as_expr(a).dtype else intrinsics.truncdiv(a, b)


_BINARY = "Add Sub Mul FloorDiv FloorMod Min Max EQ NE LT LE GT GE And Or"
_EXPRESSIONS = [
    *(_operation(name, name.lower()) for name in _BINARY.split()),
    _operation("Div", "div truncdiv", _divide),
    _operation("Mod", "truncmod", intrinsics.truncmod),
    _operation("BufferLoad", "load", lambda buffer, indices: buffer[tuple(indices)]),
]
#: By name. `Block` is a `with T.block`, and `Spatial` a `for ... in T.spatial`.
KINDS: dict[str, Any] = {
    **{kind.__name__: kind for kind in _EXPRESSIONS},
    **{"BufferStore": s.Store, "LetStmt": s.Let, "Allocate": s.Alloc, "AssertStmt": s.Assert},
    **{"For": s.For, "While": s.While, "IfThenElse": s.Branch, "Block": ScriptBlock},
    **{"Spatial": s.Block, "Reduce": s.Reduce, "Merge": s.Merge, "View": s.View},
    **{"KernelCall": s.Call, "Operation": s.Operation},
    **{"Var": _operation("Var", "var index scalar"), "Cast": _operation("Cast", "cast")},
    **{"Imm": _operation("Imm", "const"), "Select": _operation("Select", "select")},
    "Call": PrimExpr,
}


def kind_name(node: object) -> str:
    """Any other operation, such as `exp`, is a "Call"."""
    return next(name for name, kind in KINDS.items() if isinstance(node, kind))
