"""The patterns. Each gives every way in which it matches an expression."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from _relax_mlir import native

from ...ir.arguments import DTypeLike, as_dtype, as_instance, as_list, as_mapping, as_name
from ...ir.equality import structural_equal
from ...ir.operator import Op
from ...ir.origin import located_error
from ...ir.prim_expr import Size, substitute
from ...ir.prim_expr import Var as Symbol
from ...ir.sizes import decide
from ...ir.struct_info import StructInfo, TupleStructInfo, as_struct_info
from ..binding import Bindings
from ..calls import Call, ExternFunc, GlobalVar
from ..composites import COMPOSITES, yielded_for
from ..dialect_names import dialect_name, is_op_name
from ..expr import (
    Closure,
    Constant,
    DataflowVar,
    Expr,
    PrimValue,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    Var,
)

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


class Use(NamedTuple):
    """That one pattern's value is an argument of another's."""

    producer: DFPattern
    consumer: DFPattern
    #: -1 for any position.
    position: int
    is_only: bool


@dataclass
class Graph:
    """The patterns that were made inside a `PatternContext`, and what ties them together."""

    patterns: list[DFPattern] = field(default_factory=list)
    uses: list[Use] = field(default_factory=list)
    same_shapes: list[Sequence[DFPattern]] = field(default_factory=list)


current_graph: ContextVar[Graph | None] = ContextVar("graph", default=None)


def _graph() -> Graph:
    if (graph := current_graph.get()) is None:
        raise located_error("patterns are tied together only inside `with PatternContext()`")
    return graph


class PatternSeq:
    """Patterns of which each is used by the next. The last can be tied to more."""

    def __init__(self, patterns: Sequence[DFPattern], only_use: bool = False) -> None:
        self.patterns = _patterns(patterns)
        self._uses = [Use(a, b, -1, only_use) for a, b in itertools.pairwise(self.patterns)]
        if self._uses:
            _graph().uses.extend(self._uses)

    def _then(self, other: DFPattern | PatternSeq, index: int, is_only: bool) -> PatternSeq:
        rest = other if isinstance(other, PatternSeq) else PatternSeq([other])
        _graph().uses.append(use := Use(self.patterns[-1], rest.patterns[0], index, is_only))
        joined = PatternSeq([])
        joined.patterns, joined._uses = (
            self.patterns + rest.patterns,
            [*self._uses, use, *rest._uses],
        )
        return joined

    def used_by(self, other: DFPattern | PatternSeq, index: int = -1) -> PatternSeq:
        return self._then(other, index, False)

    def only_used_by(self, other: DFPattern | PatternSeq, index: int = -1) -> PatternSeq:
        return self._then(other, index, True)

    __xor__, __rshift__ = used_by, only_used_by

    def __getitem__(self, index: int) -> DFPattern:
        return self.patterns[index]

    def dup(self) -> PatternSeq:
        """The same chain of other patterns, which match other bindings."""
        copies = {pattern: pattern.dup() for pattern in self.patterns}
        chain = PatternSeq([])
        chain.patterns = [copies[pattern] for pattern in self.patterns]
        chain._uses = [
            x._replace(producer=copies[x.producer], consumer=copies[x.consumer]) for x in self._uses
        ]
        _graph().uses.extend(chain._uses)
        return chain


class DFPattern:
    """Combine patterns with `|`, `&` and `~`, and call one of `is_op` on those of the arguments.

    A pattern that occurs twice matches the same value in both places.
    """

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        pattern = super().__new__(cls)
        if graph := current_graph.get():
            graph.patterns.append(pattern)
        return pattern

    def parts(self) -> list[DFPattern]:
        values = (x if isinstance(x, list) else [x] for x in vars(self).values())
        return [part for value in values for part in value if isinstance(part, DFPattern)]

    def dup(self) -> DFPattern:
        """Another pattern like it, which may match something else."""

        def copied(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(copied, value))
            return value.dup() if isinstance(value, DFPattern) else value

        other = type(self).__new__(type(self))
        vars(other).update((key, copied(value)) for key, value in vars(self).items())
        return other

    def used_by(self, other: DFPattern | PatternSeq, index: int = -1) -> PatternSeq:
        """In a `PatternContext`: this is an argument of the other. It is also `a ^ b`."""
        return PatternSeq([self]).used_by(other, index)

    def only_used_by(self, other: DFPattern | PatternSeq, index: int = -1) -> PatternSeq:
        """The same, and of nothing else. It is also `a >> b`."""
        return PatternSeq([self]).only_used_by(other, index)

    __xor__, __rshift__ = used_by, only_used_by

    def fork_to(self, *users: DFPattern | PatternSeq) -> None:
        for user in users:
            self.used_by(user)

    def same_shape_as(self, *others: DFPattern) -> None:
        """In a `PatternContext`: all provably have one shape."""
        _graph().same_shapes.append([self, *_patterns(others)])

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
        return CallPattern(self, _patterns(args), varg_default_wildcard)

    def __or__(self, other: DFPattern) -> DFPattern:
        return OrPattern(self, *_patterns([other]))

    def __and__(self, other: DFPattern) -> DFPattern:
        return AndPattern(self, *_patterns([other]))

    def __invert__(self) -> DFPattern:
        return NotPattern(self)

    def __add__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.add")(self, other)

    def __sub__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.subtract")(self, other)

    def __mul__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.multiply")(self, other)

    def __truediv__(self, other: DFPattern) -> DFPattern:
        return is_op("relax.divide")(self, other)

    def __getitem__(self, index: int | None) -> DFPattern:
        return is_tuple_get_item(self, index)

    __iter__ = None

    def optional(self, option_constructor: Callable[[DFPattern], DFPattern]) -> DFPattern:
        """This, with or without what the function puts around it."""
        return option_constructor(self) | self

    def where(self, condition: Callable[[Any], object]) -> DFPattern:
        """This, if the function holds of the matched expression."""
        return _Constrained(self, lambda expr, match: match if condition(expr) else None)

    def has_dtype(self, dtype: DTypeLike) -> DFPattern:
        return DataTypePattern(self, dtype)

    def has_shape(self, shape: Iterable[Size]) -> DFPattern:
        return ShapePattern(self, shape)

    def has_struct_info(self, struct_info: StructInfo) -> DFPattern:
        return StructInfoPattern(self, struct_info)

    has_type = has_struct_info

    def has_attr(self, attrs: Mapping[str, Any]) -> DFPattern:
        return AttrPattern(self, attrs)

    def match(self, expr: Any, var2val: object = None) -> bool:
        """Whether a call that a visitor was given matches, with its arguments looked up.

        A variable knows its own binding, so `var2val` is not needed.
        """
        return self.extract_matched_expr(expr) is not None

    def extract_matched_expr(
        self, expr: Any, var2val: object = None
    ) -> dict[DFPattern, Any] | None:
        bindings: Bindings | None = getattr(expr, "__dict__", {}).get("_described_by")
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


def _match_sizes(wanted: Sequence[Any], info: Any, match: Match) -> Match | None:
    if getattr(info, "ndim", -1) != len(wanted):
        return None
    known, pairs = dict(match.sizes), list(zip(wanted, info.sizes(), strict=True))
    for size, actual in pairs:
        if isinstance(size, Symbol) and actual is not None:
            known.setdefault(size, actual)
    holds = all(
        size is None or (actual is not None and decide(substitute(size, known), actual))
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


class WildcardPattern(_Leaf):
    def __init__(self) -> None:
        super().__init__(lambda _: True)


class ConstantPattern(_Leaf):
    """A constant or a weight."""

    def __init__(self) -> None:
        super().__init__(lambda expr: isinstance(expr, Constant))


class VarPattern(_Leaf):
    """A variable of this name, or of any."""

    _kind: type = Var

    def __init__(self, name_hint: str = "") -> None:
        def accepts(expr: Any) -> bool:
            named = expr.func if isinstance(expr, Closure) and not expr.args else expr
            return isinstance(named, self._kind) and name_hint in (
                "",
                getattr(named, "name_hint", ""),
            )

        super().__init__(accepts)
        self.name = name_hint


class DataflowVarPattern(VarPattern):
    """A variable that only its dataflow region sees."""

    _kind = DataflowVar


class GlobalVarPattern(VarPattern):
    """A function or kernel of the module."""

    _kind = GlobalVar


class ExprPattern(_Leaf):
    """What is structurally equal to an expression."""

    def __init__(self, expr: Any) -> None:
        super().__init__(lambda other: structural_equal(expr, other))
        self.expr = expr


class ExternFuncPattern(_Leaf):
    def __init__(self, global_symbol: str = "") -> None:
        super().__init__(
            lambda x: isinstance(x, ExternFunc) and global_symbol in ("", x.global_symbol)
        )
        self.global_symbol = global_symbol


@dataclass(eq=False)
class _Operator(DFPattern):
    name: str

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        # The dialect's own name stands for all of TVM's that share its op.
        flat = dialect_name(self.name)
        is_flat = self.name == flat and flat != "relax.call_packed"
        if isinstance(expr, Op) and (
            expr.name == self.name
            or (is_flat and is_op_name(expr.name) and dialect_name(expr.name) == flat)
        ):
            yield expr, match

    def ways(self, expr: Any, match: Match) -> _Ways:
        return (found for _, found in self._ways(expr, match))


@dataclass(eq=False)
class CallPattern(DFPattern):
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
class TuplePattern(DFPattern):
    fields: Sequence[DFPattern]
    is_unordered: bool = False

    def __getitem__(self, index: int | None) -> DFPattern:
        if index is not None and not -len(self.fields) <= index < len(self.fields):
            raise IndexError(f"the tuple has no item {index}")
        return is_tuple_get_item(self, None if index is None else index % len(self.fields))

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        group, match = next(match.look_into(expr), (expr, match))
        if isinstance(group, Tuple) and len(group) == len(self.fields):
            for order in itertools.permutations(group.args) if self.is_unordered else [group.args]:
                yield from ((group, way) for way in _each(self.fields, order, match))


class UnorderedTuplePattern(TuplePattern):
    def __init__(self, fields: Sequence[DFPattern]) -> None:
        if len(fields) > _MOST_UNORDERED_FIELDS:
            raise located_error(f"an unordered tuple has at most {_MOST_UNORDERED_FIELDS} fields")
        super().__init__(fields, is_unordered=True)


@dataclass(eq=False)
class TupleGetItemPattern(DFPattern):
    source: DFPattern
    index: int | None

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for item, inside in match.look_into(expr):
            if isinstance(item, TupleGetItem) and self.index in (None, item.index):
                yield from ((item, way) for way in self.source.ways(item.tuple_value, inside))


@dataclass(eq=False)
class OrPattern(DFPattern):
    left: DFPattern
    right: DFPattern

    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for side in (self.left, self.right):
            yield from ((way.exprs.get(side, expr), way) for way in side.ways(expr, match))


class AndPattern(OrPattern):
    def _ways(self, expr: Any, match: Match) -> Iterator[tuple[Any, Match]]:
        for way in _each([self.left, self.right], [expr, expr], match):
            yield way.exprs.get(self.left, expr), way


@dataclass(eq=False)
class NotPattern(DFPattern):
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


class DataTypePattern(_Constrained):
    def __init__(self, pattern: DFPattern, dtype: DTypeLike) -> None:
        self.dtype = name = as_dtype(dtype)
        super().__init__(pattern, lambda x, m: m if getattr(_info(x), "dtype", 0) == name else None)


class ShapePattern(_Constrained):
    """A symbol matches any size, but the same one wherever it occurs."""

    def __init__(self, pattern: DFPattern, shape: Iterable[Size]) -> None:
        self.shape = sizes = as_list(shape, "a shape")
        super().__init__(pattern, lambda expr, match: _match_sizes(sizes, _info(expr), match))


class StructInfoPattern(_Constrained):
    def __init__(self, pattern: DFPattern, struct_info: StructInfo) -> None:
        self.struct_info = info = as_struct_info(struct_info)
        super().__init__(pattern, lambda expr, match: _match_info(info, _info(expr), match))


class AttrPattern(_Constrained):
    def __init__(self, pattern: DFPattern, attrs: Mapping[str, Any]) -> None:
        self.attrs = wanted = {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in as_mapping(attrs, "attrs").items()
        }

        def check(expr: Any, match: Match) -> Match | None:
            holds = isinstance(expr, Call) and all(
                getattr(expr.attrs, key, None) == value for key, value in wanted.items()
            )
            return match if holds else None

        super().__init__(pattern, check)


wildcard, is_const, is_expr = WildcardPattern, ConstantPattern, ExprPattern
is_var, is_dfv, is_gv = VarPattern, DataflowVarPattern, GlobalVarPattern


def is_op(op_name: str) -> DFPattern:
    """Such as "relax.add" or "relax.nn.relu". `add` and `multiply` match in either order."""
    dialect_name(as_name(op_name, "an operator's name"))
    return _Operator(op_name)


def is_tuple(fields: Sequence[DFPattern], unordered: bool = False) -> DFPattern:
    patterns = _patterns(as_list(fields, "fields"))
    return (UnorderedTuplePattern if unordered else TuplePattern)(patterns)


def is_tuple_get_item(tuple_value: DFPattern, index: int | None = None) -> DFPattern:
    return TupleGetItemPattern(as_instance(tuple_value, DFPattern, "a pattern"), index)


def is_shape(shape: Iterable[Size]) -> DFPattern:
    return _Leaf(lambda expr: isinstance(expr, ShapeExpr)).has_shape(shape)


def has_dtype(dtype: DTypeLike, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_dtype(dtype)


def has_struct_info(struct_info: StructInfo, pattern: DFPattern | None = None) -> DFPattern:
    return (pattern or wildcard()).has_struct_info(struct_info)


type _Arguments = DFPattern | Sequence[DFPattern] | None


def _argument_tuple(args: _Arguments) -> DFPattern:
    return wildcard() if args is None else args if isinstance(args, DFPattern) else is_tuple(args)


def is_call_tir(func_name: str, args: _Arguments = None) -> DFPattern:
    return is_op("relax.call_tir")(is_gv(func_name), _argument_tuple(args))


def is_call_dps_packed(func_name: str, args: _Arguments = None) -> DFPattern:
    return is_op("relax.call_dps_packed")(ExternFuncPattern(func_name), _argument_tuple(args))


def is_call_packed(func_name: str, args: Sequence[DFPattern] | None = None) -> DFPattern:
    """A pure one, since a match never holds an effect."""
    call = is_op("relax.call_pure_packed")
    return call(ExternFuncPattern(func_name), *args or (), varg_default_wildcard=args is None)


def make_fused_bias_activation_pattern(
    op_name: str, with_bias: bool = False, activation: str | None = None
) -> DFPattern:
    pattern = is_op(op_name)(wildcard(), wildcard())
    pattern = pattern + wildcard() if with_bias else pattern
    return is_op(activation)(pattern) if activation else pattern
