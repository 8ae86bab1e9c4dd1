"""Whether the indices of a store tell the iterations of its loops apart, as tiled ones do."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..ir.prim_expr import PrimExpr
from ..ir.traversal import fold
from .statements import For

#: Indices that are no sums of strides, such as those of fused loops, are tried at every point.
_MOST_POINTS = 1 << 20
_OPERATIONS: dict[str, Any] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply},
    **{"floordiv": np.floor_divide, "floormod": np.mod},
}

type _Strides = dict[int, int] | None


def _strides(index: PrimExpr, loops: dict[int, For]) -> _Strides:
    """For a sum of multiples of the loops' indices, and of what they leave alone, those factors."""

    def combine(node: PrimExpr, operands: list[_Strides]) -> _Strides:
        if id(node) in loops:
            return {id(node): 1}
        if None in operands or node.op in ("load", "scalar"):
            return None
        if not any(operands):
            return {}
        if node.op == "cast" and node.dtype in ("int32", "int64"):
            return operands[0]
        if node.op not in ("add", "mul"):
            return None
        a, b = (x or {} for x in operands)
        if node.op == "add":
            return {key: a.get(key, 0) + b.get(key, 0) for key in a | b}
        factor = node.operands[bool(a)]
        return {k: x * factor.value for k, x in (a or b).items()} if factor.op == "const" else None

    return fold(index, lambda node: node.operands, combine)


def _determined_by(index: PrimExpr, loops: dict[int, For]) -> set[int]:
    """The loops that are the digits of an index, each with a stride past all the finer ones."""
    strides, reach = _strides(index, loops) or {}, 0.0
    for key, stride in sorted(strides.items(), key=lambda entry: entry[1]):
        if stride <= reach:
            return set()
        extent = loops[key].extent
        reach += stride * (extent.value - 1) if extent.op == "const" else float("inf")
    return set(strides)


def _differ_everywhere(indices: Sequence[PrimExpr], loops: dict[int, For]) -> bool:
    extents = [x.extent.value if x.extent.op == "const" else -1 for x in loops.values()]
    if min(extents) < 1 or np.prod(extents, dtype=float) > _MOST_POINTS:
        return False
    grid = dict(zip(loops, np.indices(extents).reshape(len(extents), -1), strict=True))

    def combine(node: PrimExpr, operands: list[Any]) -> Any:
        if id(node) in grid or node.op == "const":
            return grid.get(id(node), node.value)
        if node.op not in _OPERATIONS or any(x is None for x in operands):
            return None
        return _OPERATIONS[node.op](*operands)

    with np.errstate(all="ignore"):
        values = [fold(index, lambda node: node.operands, combine) for index in indices]
    columns = [x for x in values if isinstance(x, np.ndarray)]
    if not columns:
        return False
    points = np.stack(columns)[:, np.lexsort(columns)]
    return bool((points[:, 1:] != points[:, :-1]).any(axis=0).all())


def _whole_indices(indices: Sequence[PrimExpr]) -> list[PrimExpr]:
    """With `x` for each pair of `x // c` and `x % c`."""
    found = list(indices)
    for low in (x for x in indices if x.op == "floormod" and x.operands[1].op == "const"):
        whole, divisor = low.operands
        for high in (x for x in indices if x.op == "floordiv" and x.operands[0] is whole):
            found += [whole] * (
                high.operands[1].op == "const" and high.operands[1].value == divisor.value
            )
    return found


def tells_apart(indices: Sequence[PrimExpr], loops: Sequence[For]) -> bool:
    long = {id(x.index): x for x in loops if x.extent.op != "const" or x.extent.value != 1}
    determined = {key for index in _whole_indices(indices) for key in _determined_by(index, long)}
    return determined == long.keys() or _differ_everywhere(indices, long)
