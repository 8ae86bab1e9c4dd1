"""Comparing programs by what they compute with, not by what their values are called."""

import zlib

from _relax_mlir import native

from ..errors import Error
from .arguments import kind_of
from .device import VDevice
from .function import BaseFunc
from .global_var import GlobalVar
from .module import IRModule
from .operator import Op
from .prim_expr import PrimExpr
from .struct_info import StructInfo

_PLAIN = int | float | str | Op | GlobalVar | VDevice | None


class NotEqualError(Error, AssertionError, ValueError):
    """TVM raises a ValueError here, and test runners expect an AssertionError."""


def _difference(lhs: object, rhs: object) -> str | None:
    if isinstance(lhs, list | tuple) and isinstance(rhs, list | tuple):
        if len(lhs) != len(rhs):
            return f"{len(lhs)} items and {len(rhs)}"
        return next(filter(None, map(_difference, lhs, rhs)), None)
    if hasattr(lhs, "_difference"):
        difference: str | None = lhs._difference(rhs)
        return difference
    for side in (lhs, rhs):
        if not isinstance(side, IRModule | BaseFunc | StructInfo | PrimExpr | _PLAIN):
            raise Error(f"cannot compare the structure of a {kind_of(side)}")
    if isinstance(lhs, IRModule) and isinstance(rhs, IRModule):
        return native.difference(lhs._module, None, rhs._module, None)
    if isinstance(lhs, BaseFunc) and isinstance(rhs, BaseFunc):
        return native.difference(lhs._contents.module, lhs.name, rhs._contents.module, rhs.name)
    if isinstance(lhs, IRModule | BaseFunc) or isinstance(rhs, IRModule | BaseFunc):
        return f"one is of type {kind_of(lhs)} and the other of type {kind_of(rhs)}"
    if isinstance(lhs, PrimExpr) and not lhs.is_size:
        return None if repr(lhs) == repr(rhs) else f"{lhs} and {rhs}"
    return None if lhs == rhs else f"{lhs} and {rhs}"


def structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> bool:
    """Whether two modules, functions, expressions, struct infos or sizes are the same.

    In modules and functions it ignores locations, the names of values, parameters and symbols, and
    the order of functions. They have no free variables, so `map_free_vars` changes nothing.
    """
    return _difference(lhs, rhs) is None


def structural_hash(node: object, map_free_vars: bool = False) -> int:
    """The same, in every process, for modules or functions that are structurally equal."""
    if isinstance(node, IRModule):
        return native.stable_hash(node._module, None)
    if isinstance(node, BaseFunc):
        return native.stable_hash(node._contents.module, node.name)
    if isinstance(node, StructInfo):
        return zlib.crc32(repr(node).encode())
    raise Error(f"cannot hash the structure of a {kind_of(node)}")


def assert_structural_equal(lhs: object, rhs: object, map_free_vars: bool = False) -> None:
    """Raises an error that shows the first difference."""
    if (difference := _difference(lhs, rhs)) is not None:
        raise NotEqualError(f"not structurally equal: {difference}")
