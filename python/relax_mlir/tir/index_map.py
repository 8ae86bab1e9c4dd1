"""Where each element goes when a layout changes."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import Error
from ..ir.arguments import as_list, kind_of
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size, Var, as_expr, as_size, binary, substitute, variables_in
from ..ir.sizes import simplify
from ..ir.traversal import fold
from .injectivity import tells_apart
from .statements import For


@dataclass(frozen=True, eq=False)
class IndexMap:
    """New indices as sums, multiples, quotients and remainders of the old ones."""

    initial_indices: Sequence[Var]
    final_indices: Sequence[Size]

    @staticmethod
    def from_func(
        mapping_function: Callable[..., Any] | IndexMap, ndim: int | None = None
    ) -> IndexMap:
        """`ndim` is needed for a function of `*args`."""
        if isinstance(mapping_function, IndexMap):
            return mapping_function
        if not callable(mapping_function):
            raise located_error(f"an index map is a function, not {kind_of(mapping_function)}")
        parameters = inspect.signature(mapping_function).parameters.values()
        names = [x.name for x in parameters if x.kind != x.VAR_POSITIONAL]
        if ndim is not None and len(names) < len(parameters):
            names += [f"i{axis}" for axis in range(len(names), ndim)]
        indices = list(map(Var, names))
        result = mapping_function(*indices)
        listed = [result] if isinstance(result, PrimExpr) else as_list(result, "the new indices")
        return IndexMap(indices, [as_size(index, "a new index") for index in listed])

    def _values(self, items: Sequence[Any]) -> dict[Var, Any]:
        if len(items) != len(self.initial_indices):
            count = len(self.initial_indices)
            raise located_error(f"the index map takes {count} indices, not {len(items)}")
        return dict(zip(self.initial_indices, items, strict=True))

    def map_indices(self, indices: Sequence[Any]) -> list[Any]:
        return [substitute(index, self._values(indices)) for index in self.final_indices]

    def map_shape(self, shape: Sequence[Size]) -> list[Size]:
        """The least box that holds every new index, with whole tiles."""
        sizes = self._values(shape)

        def greatest(node: PrimExpr, parts: list[Any]) -> Any:
            if not parts:
                return sizes[node] - 1 if isinstance(node, Var) and node in sizes else node
            if node.op == "floormod":
                return parts[1] - 1
            if node.op == "sub" and not is_varying(node.operands[1]):
                return parts[0] - parts[1]
            if node.op not in ("add", "mul", "floordiv"):
                raise located_error(
                    f"an index map only adds, multiplies and divides, unlike '{node}'"
                )
            return binary(node.op, *parts)

        def is_varying(node: PrimExpr) -> bool:
            return any(x in sizes for x in variables_in(node))

        bounds = (
            fold(as_expr(index), lambda x: x.operands, greatest) for index in self.final_indices
        )
        return [simplify(bound + 1) for bound in bounds]

    def digits(self) -> list[list[tuple[int, ...]]]:
        """Each new index's terms, coarsest first: an axis, divisor, modulus or 0, and stride."""

        def refuse(node: PrimExpr) -> Error:
            return located_error(
                f"this index map may only split, reorder and fuse axes, unlike '{node}'"
            )

        def digit(node: PrimExpr) -> tuple[int, int, int]:
            for axis, index in enumerate(self.initial_indices):
                if node is index:
                    return axis, 1, 0
            if node.op not in ("floordiv", "floormod") or node.b.op != "const" or node.b.value < 1:
                raise refuse(node)
            (axis, divisor, modulus), by = digit(node.a), node.b.value
            if modulus % by:
                raise refuse(node)
            return (
                (axis, divisor, by)
                if node.op == "floormod"
                else (axis, divisor * by, modulus // by)
            )

        def terms(node: PrimExpr, stride: Any) -> list[tuple[Any, PrimExpr]]:
            if node.op == "add":
                return terms(node.a, stride) + terms(node.b, stride)
            if node.op == "mul" and "const" in (node.a.op, node.b.op):
                factor, other = node.operands if node.a.op == "const" else node.operands[::-1]
                return terms(other, stride * factor.value)
            return [] if node.op == "const" and node.value == 0 else [(stride, node)]

        ordered = (
            sorted(terms(as_expr(x), 1), key=lambda term: -term[0]) for x in self.final_indices
        )
        return [[(*digit(node), stride) for stride, node in group] for group in ordered]

    def is_injective(self, shape: Sequence[Size]) -> bool:
        """Whether that is evident."""
        loops = [For(x, as_expr(size), False, []) for x, size in self._values(shape).items()]
        return tells_apart(list(map(as_expr, self.final_indices)), loops)
