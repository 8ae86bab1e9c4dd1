"""The struct info of an expression that is in no function.

An operator's one shape rule is its own definition, so the expression is emitted in a scratch
function. Where an operand's rank or dtype is not known, it is emitted for several, and the answer
is what holds of all that fit.
"""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterator, Sequence

from ..errors import Error
from ..ir.prim_expr import variables_in
from ..ir.struct_info import ShapeStructInfo, StructInfo, TensorStructInfo, TupleStructInfo, join
from ..ir.traversal import fold
from ..ir.writer import ModuleWriter
from .expr import Expr, Var
from .function_frame import FunctionFrame
from .globals import Globals

_RANKS = range(8)
#: A result depends on a dtype if it changes with this.
_OTHER_DTYPE = {"float32": "float64", "int64": "int32"}
#: Of more unknowns than this, all the later ones are tried with one value.
_MOST_VARIED = 2

type _Leaves = list[StructInfo]


def _leaves(info: StructInfo) -> _Leaves:
    if isinstance(info, TupleStructInfo):
        return [leaf for field in info.fields for leaf in _leaves(field)]
    return [info]


def _rebuilt(info: StructInfo, leaves: Iterator[StructInfo]) -> StructInfo:
    if isinstance(info, TupleStructInfo):
        return TupleStructInfo([_rebuilt(field, leaves) for field in info.fields])
    return next(leaves)


def _with_dtype(info: StructInfo, dtype: str) -> StructInfo:
    assert isinstance(info, TensorStructInfo)
    return TensorStructInfo(info.shape, dtype, info.vdevice, info.ndim)


def _with_rank(info: StructInfo, rank: int) -> StructInfo:
    if isinstance(info, TensorStructInfo):
        return TensorStructInfo(None, info.dtype, info.vdevice, rank)
    return ShapeStructInfo(None, rank)


def _choices[T](values: Sequence[T], count: int) -> Iterator[tuple[T, ...]]:
    for chosen in itertools.product(values, repeat=min(count, _MOST_VARIED)):
        yield chosen + chosen[-1:] * (count - len(chosen))


def _whole_or_none(info: StructInfo) -> StructInfo:
    """TVM's programs expect every size of a shape, or none."""
    is_partial = any(size is None for size in info.sizes())
    return info.map_sizes(lambda _: None) if is_partial else info


class _Trials:
    def __init__(self, expr: Expr, module: ModuleWriter) -> None:
        self._expr, self._functions = expr, Globals(ModuleWriter(module.contents()))
        self._variables: list[Var] = []

        def collect(node: Expr, _: object) -> None:
            self._variables += [node] if isinstance(node, Var) else []

        fold(expr, lambda node: [*node._operands, *node.args], collect)
        self.leaves = [leaf for var in self._variables for leaf in _leaves(var.struct_info)]
        self._open = [
            position
            for position, leaf in enumerate(self.leaves)
            if getattr(leaf, "dtype", None) == "" or "_lacks_dtype" in vars(leaf)
        ]
        self.errors: list[Error] = []

    def _emit(self, leaves: _Leaves) -> StructInfo | None:
        module, rest = self._functions.module, iter(leaves)
        name = module.free_name("trial")
        emitter = FunctionFrame(self._functions, name, None, None, None).emitter
        try:
            for var in self._variables:
                stand_in = Var(var.name_hint, _rebuilt(var.struct_info, rest))
                emitter.substitutes[var] = emitter.evaluate(stand_in)
            info = emitter.evaluate(self._expr).struct_info
        except Error as error:
            self.errors.append(error)
            return None
        finally:
            module.builder.erase(name)
        local = emitter._cast_symbols
        return info.map_sizes(lambda size: size if local.isdisjoint(variables_in(size)) else None)

    def for_any_dtypes(self, leaves: _Leaves) -> StructInfo | None:
        dtypes = {
            position: leaf.dtype
            for position, leaf in enumerate(leaves)
            if isinstance(leaf, TensorStructInfo) and position not in self._open
        }
        candidates = list(dict.fromkeys([*dtypes.values(), *_OTHER_DTYPE, "bool"]))

        def emit(chosen: dict[int, str]) -> StructInfo | None:
            return self._emit(
                [_with_dtype(x, chosen[k]) if k in chosen else x for k, x in enumerate(leaves)]
            )

        for choice in _choices(candidates, len(self._open)):
            dtypes |= zip(self._open, choice, strict=True)
            if info := emit(dtypes):
                for varied in set(choice) - {"bool"}:
                    other = _OTHER_DTYPE.get(varied, "float32" if "float" in varied else "int64")
                    swapped = {k: other if x == varied else x for k, x in dtypes.items()}
                    info = join(info, emit(swapped) or info)
                return info
        return None

    def for_any_ranks(self) -> StructInfo | None:
        unranked = [k for k, leaf in enumerate(self.leaves) if getattr(leaf, "ndim", 0) < 0]
        found = []
        for choice in _choices(_RANKS, len(unranked)) if unranked else ():
            ranks = dict(zip(unranked, choice, strict=True))
            leaves = [
                _with_rank(x, ranks[k]) if k in ranks else x for k, x in enumerate(self.leaves)
            ]
            found.append(self.for_any_dtypes(leaves))
        fitting = list(filter(None, found))
        return functools.reduce(join, fitting) if fitting else None


def with_struct_info(expr: Expr, module: ModuleWriter) -> Expr:
    """A copy of the expression that has struct info. `module` holds the functions that it calls."""
    if "_struct_info" in vars(expr):
        return expr
    trials = _Trials(expr, module)
    info = trials.for_any_dtypes(trials.leaves)
    if info is None or getattr(info, "ndim", 0) < 0:
        info = trials.for_any_ranks() or info
    if info is None:
        raise trials.errors[0]
    described = copy.copy(expr)
    vars(described)["_struct_info"] = _rebuilt(info, map(_whole_or_none, _leaves(info)))
    return described
