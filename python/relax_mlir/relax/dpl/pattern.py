"""The patterns. Each gives every way in which it matches an expression."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from _relax_mlir import native

from ...ir.arguments import DTypeLike, as_dtype, as_instance, as_list, as_mapping, as_name
from ...ir.operator import Op
from ...ir.origin import located_error
from ...ir.prim_expr import PrimExpr, Size, binary
from ...ir.prim_expr import Var as Symbol
from ...ir.sizes import decide
from ...ir.struct_info import StructInfo, TupleStructInfo, as_struct_info
from ..binding import Bindings, ExternFunc
from ..calls import Call, GlobalVar
from ..composites import COMPOSITES, yielded_for
from ..expr import Constant, DataflowVar, Expr, PrimValue, ShapeExpr, Tuple, TupleGetItem, Var
from ..op_names import dialect_name

_COMMUTATIVE = ("relax.add", "relax.multiply")
_MOST_UNORDERED_FIELDS = 8


@dataclass(frozen=True)
class Match:
    """One way of matching, as far as it has come."""

    bindings: Bindings | None
    root: native.Operation | None
    #: What each pattern was given, and what it stands for: a `Var`, and the call bound to that.
    given: Mapping[DFPattern, Any] = field(default_factory=dict)
    exprs: Mapping[DFPattern, Any] = field(default_factory=dict)
    sizes: Mapping[Symbol, Size] = field(default_factory=dict)
    #: The matched ops other than the root.
    interior: tuple[native.Operation, ...] = ()

    def look_into(self, expr: Any) -> Iterator[tuple[Any, Match]]:
        """What a variable is bound to, unless an effect lies between that and the root.

        For a result of a composite that is the composite, and then the part that gives the result.
        """
        bindings = self.bindings
        value = bindings.value_of(expr) if bindings and isinstance(expr, Var) else None
        producer = value and value.producer
        if not (bindings and self.root and value and producer) or (
            (producer.regions and producer.name != "relax.composite")
            or not native.follows_without_effect(producer, self.root)
        ):
            yield expr, self
            return
        if bindings.is_binding(producer) and not producer.has_effects:
            yield bindings.lookup(expr), replace(self, interior=(*self.interior, producer))
        if producer.regions:
            yield from self.look_into(bindings.operand(yielded_for(value)))


type _Ways = Iterator[Match]


class DFPattern:
    """Combine patterns with `|`, `&` and `~`, and call one of `is_op` on those of the arguments.

    A pattern that occurs twice matches the same value in both places.
    """

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        """Each with the expression that the pattern then stands for."""
        raise NotImplementedError

    def ways(self, expr: Any, match: Match) -> _Ways:
        if self in match.given:
            yield from [match] if _is_same(match.given[self], expr) else []
            return
        for meant, found in self._ways(expr, match):
            yield replace(
                found, given={**found.given, self: expr}, exprs={**found.exprs, self: meant}
            )

    def __call__(self, *args: DFPattern, varg_default_wildcard: bool = False) -> DFPattern:
        return _Call(self, _patterns(args), varg_default_wildcard)

    def __or__(self, other: DFPattern) -> DFPattern:
        return _Or(self, *_patterns([other]))

    def __and__(self, other: DFPattern) -> DFPattern:
        return _And(self, *_patterns([other]))

    def __invert__(self) -> DFPattern:
        return _Not(self)

    def __add__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.add")(self, other)

    def __sub__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.subtract")(self, other)

    def __mul__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.multiply")(self, other)

    def __truediv__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.divide")(self, other)

    def __getitem__(self, index: int) -> DFPattern:
        return is_tuple_get_item(self, index)

    __iter__ = None

    def optional(self, option_constructor: Callable[[DFPattern], DFPattern]) -> DFPattern:
        """This, with or without what the function puts around it."""
        return option_constructor(self) | self

    def where(self, condition: Callable[[Any], object]) -> DFPattern:
        """This, if the function holds of the matched expression."""
        return _Constrained(self, lambda expr, match: match if condition(expr) else None)

    def has_dtype(self, dtype: DTypeLike) -> DFPattern:
        name = as_dtype(dtype)
        return self.where(lambda expr: getattr(_info(expr), "dtype", None) == name)

    def has_shape(self, shape: Iterable[Size]) -> DFPattern:
        """A symbol matches any size, but the same one wherever it occurs."""
        sizes = as_list(shape, "a shape")
        return _Constrained(self, lambda expr, match: _match_sizes(sizes, _info(expr), match))

    def has_struct_info(self, struct_info: StructInfo) -> DFPattern:
        info = as_struct_info(struct_info)
        return _Constrained(self, lambda expr, match: _match_info(info, _info(expr), match))

    has_type = has_struct_info

    def has_attr(self, attrs: Mapping[str, Any]) -> DFPattern:
        wanted = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in as_mapping(attrs, "attrs").items()
        }
        return self.where(
            lambda expr: (
                isinstance(expr, Call)
                and all(getattr(expr.attrs, key, None) == value for key, value in wanted.items())
            )
        )

    def match(self, expr: Any) -> bool:
        """Whether a call that a visitor was given matches, with its arguments looked up."""
        return self.extract_matched_expr(expr) is not None

    def extract_matched_expr(self, expr: Any) -> dict[DFPattern, Any] | None:
        bindings: Bindings | None = vars(expr).get("_described_by")
        value = bindings and bindings.value_of(expr)
        root = value.producer if value else bindings.operation_of(expr) if bindings else None
        return next((dict(m.exprs) for m in self.ways(expr, Match(bindings, root))), None)


def _patterns(values: Iterable[object]) -> list[DFPattern]:
    return [as_instance(value, DFPattern, "a pattern") for value in values]


def _is_same(a: Any, b: Any) -> bool:
    if isinstance(a, Constant) and isinstance(b, Constant):
        return a._weight.equals(b._weight)
    if isinstance(a, ShapeExpr) and isinstance(b, ShapeExpr):
        return a.values == b.values
    return a is b or (isinstance(a, Op | GlobalVar) and a == b)


def _info(expr: Any) -> StructInfo | None:
    return expr.struct_info if isinstance(expr, Expr) and not isinstance(expr, ExternFunc) else None


def _with_sizes(size: Size, known: Mapping[Symbol, Size]) -> Size:
    if not isinstance(size, PrimExpr) or not size.operands:
        return known.get(size, size) if isinstance(size, Symbol) else size
    return binary(size.op, *(_with_sizes(operand, known) for operand in size.operands))


def _match_sizes(wanted: Sequence[Any], info: Any, match: Match) -> Match | None:
    if getattr(info, "ndim", -1) != len(wanted):
        return None
    known, pairs = dict(match.sizes), list(zip(wanted, info.sizes(), strict=True))
    for size, actual in pairs:
        if isinstance(size, Symbol) and actual is not None:
            known.setdefault(size, actual)
    holds = all(
        size is None or (actual is not None and decide(_with_sizes(size, known), actual))
        for size, actual in pairs
    )
    return replace(match, sizes=known) if holds else None


def _match_info(wanted: StructInfo, info: Any, match: Match | None) -> Match | None:
    if match is None or type(wanted) is not type(info):
        return None
    if isinstance(wanted, TupleStructInfo) and isinstance(info, TupleStructInfo):
        for pair in zip(wanted.fields, info.fields, strict=False):
            match = _match_info(*pair, match)
        return match if len(wanted.fields) == len(info.fields) else None
    keys = ["vdevice"] + ["dtype"] * ("_lacks_dtype" not in vars(wanted))
    if any(getattr(wanted, key, None) not in (None, getattr(info, key, None)) for key in keys):
        return None
    return match if getattr(wanted, "ndim", -1) < 0 else _match_sizes(wanted.sizes(), info, match)


def _each(patterns: Sequence[DFPattern], exprs: Sequence[Any], match: Match) -> _Ways:
    if not patterns:
        yield match
        return
    for found in patterns[0].ways(exprs[0], match):
        yield from _each(patterns[1:], exprs[1:], found)


@dataclass(eq=False)
class _Leaf(DFPattern):
    accepts: Callable[[Any], object]

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        return iter([(expr, match)] if self.accepts(expr) else [])


@dataclass(eq=False)
class _Operator(DFPattern):
    name: str

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        # The dialect's own name stands for all of TVM's that share its op.
        flat = dialect_name(self.name)
        is_flat = self.name == flat and flat != "relax.call_packed"
        if isinstance(expr, Op) and (
            expr.name == self.name or (is_flat and dialect_name(expr.name) == flat)
        ):
            yield expr, match

    def ways(self, expr: Any, match: Match) -> _Ways:
        return (found for _, found in self._ways(expr, match))


@dataclass(eq=False)
class _Call(DFPattern):
    op: DFPattern
    args: Sequence[DFPattern]
    allows_more: bool = False

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for call, inside in match.look_into(expr):
            if isinstance(call, Call) and self._fits(call):
                yield from self._ways_of_call(call, inside)

    def _fits(self, call: Call) -> bool:
        """The numbers that end the arguments of a composite need no patterns."""
        rest = call.args[len(self.args) :]
        are_optional = getattr(call.op, "name", "") in COMPOSITES and all(
            isinstance(x, PrimValue) for x in rest
        )
        return len(call.args) >= len(self.args) and (self.allows_more or are_optional or not rest)

    def _ways_of_call(self, call: Call, match: Match) -> Iterator[tuple[Any, Match]]:
        commutes = isinstance(call.op, Op) and call.op.name in _COMMUTATIVE
        for found in self.op.ways(call.op, match):
            for args in (call.args, call.args[::-1])[: 1 + commutes]:
                yield from ((call, way) for way in _each(self.args, args, found))


@dataclass(eq=False)
class _Tuple(DFPattern):
    fields: Sequence[DFPattern]
    is_unordered: bool

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        group, match = next(match.look_into(expr), (expr, match))
        if isinstance(group, Tuple) and len(group) == len(self.fields):
            for order in itertools.permutations(group.args) if self.is_unordered else [group.args]:
                yield from ((group, way) for way in _each(self.fields, order, match))


@dataclass(eq=False)
class _Item(DFPattern):
    source: DFPattern
    index: int | None

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for item, inside in match.look_into(expr):
            if isinstance(item, TupleGetItem) and self.index in (None, item.index):
                yield from ((item, way) for way in self.source.ways(item.tuple_value, inside))


@dataclass(eq=False)
class _Or(DFPattern):
    left: DFPattern
    right: DFPattern

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for side in (self.left, self.right):
            yield from ((way.exprs.get(side, expr), way) for way in side.ways(expr, match))


class _And(_Or):
    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for way in _each([self.left, self.right], [expr, expr], match):
            yield way.exprs.get(self.left, expr), way


@dataclass(eq=False)
class _Not(DFPattern):
    rejected: DFPattern

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        return iter([] if next(self.rejected.ways(expr, match), None) else [(expr, match)])


@dataclass(eq=False)
class _Constrained(DFPattern):
    inner: DFPattern
    check: Callable[[Any, Match], Match | None]

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for way in self.inner.ways(expr, match):
            meant = way.exprs.get(self.inner, expr)
            if checked := self.check(meant, way):
                yield meant, checked

    def __call__(self, *args: DFPattern, varg_default_wildcard: bool = False) -> DFPattern:
        """A constraint on an operator is one on its call."""
        return _Constrained(
            self.inner(*args, varg_default_wildcard=varg_default_wildcard), self.check
        )


def wildcard() -> DFPattern:
    return _Leaf(lambda _: True)


def is_const() -> DFPattern:
    """A constant or a weight."""
    return _Leaf(lambda expr: isinstance(expr, Constant))


def _named(kind: type, name: str) -> DFPattern:
    return _Leaf(
        lambda expr: isinstance(expr, kind) and name in ("", getattr(expr, "name_hint", ""))
    )


def is_var(name: str = "") -> DFPattern:
    return _named(Var, name)


def is_dfv(name: str = "") -> DFPattern:
    """A variable that only its dataflow region sees."""
    return _named(DataflowVar, name)


def is_gv(name: str = "") -> DFPattern:
    """A function or kernel of the module."""
    return _named(GlobalVar, name)


def is_op(op_name: str) -> DFPattern:
    """Such as "relax.add" or "relax.nn.relu". `add` and `multiply` match in either order."""
    dialect_name(as_name(op_name, "an operator's name"))
    return _Operator(op_name)


def is_tuple(fields: Sequence[DFPattern], unordered: bool = False) -> DFPattern:
    patterns = _patterns(as_list(fields, "fields"))
    if unordered and len(patterns) > _MOST_UNORDERED_FIELDS:
        raise located_error(f"an unordered tuple has at most {_MOST_UNORDERED_FIELDS} fields")
    return _Tuple(patterns, unordered)


def is_tuple_get_item(tuple_value: DFPattern, index: int | None = None) -> DFPattern:
    return _Item(as_instance(tuple_value, DFPattern, "a pattern"), index)


def is_shape(shape: Iterable[Size]) -> DFPattern:
    return _Leaf(lambda expr: isinstance(expr, ShapeExpr)).has_shape(shape)


def has_dtype(dtype: DTypeLike, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_dtype(dtype)


def has_struct_info(struct_info: StructInfo, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_struct_info(struct_info)


type _Arguments = DFPattern | Sequence[DFPattern] | None


def _argument_tuple(args: _Arguments) -> DFPattern:
    return wildcard() if args is None else args if isinstance(args, DFPattern) else is_tuple(args)


def _is_extern(name: str) -> DFPattern:
    return _Leaf(lambda expr: getattr(expr, "global_symbol", None) == name)


def is_call_tir(func_name: str, args: _Arguments = None) -> DFPattern:
    return is_op("relax.call_tir")(is_gv(func_name), _argument_tuple(args))


def is_call_dps_packed(func_name: str, args: _Arguments = None) -> DFPattern:
    return is_op("relax.call_dps_packed")(_is_extern(func_name), _argument_tuple(args))


def is_call_packed(func_name: str, args: Sequence[DFPattern] | None = None) -> DFPattern:
    """A pure one, since a match never holds an effect."""
    call = is_op("relax.call_pure_packed")
    return call(_is_extern(func_name), *args or (), varg_default_wildcard=args is None)


def make_fused_bias_activation_pattern(
    op_name: str, with_bias: bool = False, activation: str | None = None
) -> DFPattern:
    pattern = is_op(op_name)(wildcard(), wildcard())
    pattern = pattern + wildcard() if with_bias else pattern
    return is_op(activation)(pattern) if activation else pattern
