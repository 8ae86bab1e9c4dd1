"""What kernels and functions share: statements are visited, and expressions are left to Python."""

from __future__ import annotations

import ast
import copy
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from ...errors import Error
from ...ir.arguments import kind_of
from ...ir.origin import located_error, originating_from
from ...ir.prim_expr import NUMBERS, PrimExpr, binary
from ...relax import Expr, If, op
from ...tir import intrinsics
from .names import Lessons, Names, Region, Regions, Scope
from .source import Source, running_users_code
from .values import Undeclared, symbol

if TYPE_CHECKING:
    from .modules import ModuleParser

_current: ContextVar[Interpreter | None] = ContextVar("parser", default=None)
_MOST_NESTED_MACROS = 32

_COMPARISONS: dict[str, tuple[str, str]] = {
    "Eq": ("eq", "equal"),
    "NotEq": ("ne", "not_equal"),
    "Lt": ("lt", "less"),
    "LtE": ("le", "less_equal"),
    "Gt": ("gt", "greater"),
    "GtE": ("ge", "greater_equal"),
}


@dataclass(frozen=True)
class Yield:
    """What a region ends with. The names that it is assigned to are the region's results."""

    values: tuple[Any, ...]


@dataclass(frozen=True)
class Meta:
    """A value that an assignment binds in Python alone."""

    value: Any

    def __iter__(self) -> Iterator[Meta]:
        return map(Meta, self.value)


class _Operators:
    """Python's operators that objects cannot overload, or that it would turn around."""

    @staticmethod
    def compare(name: str, lhs: Any, rhs: Any) -> Any:
        scalar, tensor = _COMPARISONS[name]
        if isinstance(lhs, Expr) or isinstance(rhs, Expr):
            return getattr(op, tensor)(lhs, rhs)
        sides = (lhs, rhs)
        if any(isinstance(x, PrimExpr) for x in sides) and all(
            isinstance(x, (PrimExpr, *NUMBERS)) for x in sides
        ):
            return binary(scalar, lhs, rhs)
        return getattr(operator, scalar)(lhs, rhs)

    @staticmethod
    def connect(name: str, lhs: Any, rest: Callable[[], Any]) -> Any:
        if isinstance(lhs, Expr):
            return getattr(op, f"logical_{name}")(lhs, rest())
        if isinstance(lhs, PrimExpr):
            return binary(name, lhs.astype("bool"), intrinsics.Cast("bool", rest()))
        return (lhs and rest()) if name == "and" else (lhs or rest())

    @staticmethod
    def negate(x: Any) -> Any:
        if isinstance(x, Expr):
            return op.logical_not(x)
        return ~x.astype("bool") if isinstance(x, PrimExpr) else not x

    @staticmethod
    def choose(condition: Any, first: Callable[[], Any], second: Callable[[], Any]) -> Any:
        if isinstance(condition, PrimExpr):
            return intrinsics.if_then_else(condition, first(), second())
        if isinstance(condition, Expr):
            return If(condition, first, second)
        return first() if condition else second()

    @staticmethod
    def assign(name: str, value: Any) -> Any:
        parser = Interpreter.current("':='")
        parser.assign(ast.Name(name), value, None)
        return parser.names[name]


class _UseOperators(ast.NodeTransformer):
    def __init__(self, source: Source) -> None:
        self._source, self._is_in_lambda = source, False

    @staticmethod
    def _call(node: ast.expr, name: str, *arguments: ast.expr | str) -> ast.expr:
        helper = ast.Attribute(ast.Name("__operators__", ast.Load()), name, ast.Load())
        values = [ast.Constant(x) if isinstance(x, str) else x for x in arguments]
        return ast.fix_missing_locations(ast.copy_location(ast.Call(helper, values, []), node))

    def _later(self, node: ast.expr) -> ast.expr:
        for part in ast.walk(node):
            if vars(part).get("_assigns"):
                message = "':=' cannot be under a condition in an expression; use a statement"
                raise located_error(message, self._source.place(part))
        return ast.Lambda(ast.arguments([], [], None, [], [], None, []), node)

    def _connect(self, node: ast.expr, name: str, values: Sequence[ast.expr]) -> ast.expr:
        result = values[0]
        for value in values[1:]:
            result = self._call(node, "connect", name, result, self._later(value))
        return result

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        self.generic_visit(node)
        return self._connect(node, kind_of(node.op).lower(), node.values)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if any(kind_of(sign) not in _COMPARISONS for sign in node.ops):
            return node
        pairs = zip(node.ops, [node.left, *node.comparators], node.comparators, strict=False)
        tests = [self._call(node, "compare", kind_of(sign), a, b) for sign, a, b in pairs]
        return self._connect(node, "and", tests)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._call(node, "negate", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        outer, self._is_in_lambda = self._is_in_lambda, True
        self.generic_visit(node)
        self._is_in_lambda = outer
        return node

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.expr:
        self.generic_visit(node)
        if self._is_in_lambda:
            return node
        call = self._call(node, "assign", node.target.id, node.value)
        vars(call)["_assigns"] = True
        return call

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return self._call(node, "choose", node.test, *map(self._later, (node.body, node.orelse)))


@dataclass(frozen=True)
class Macro:
    """Statements that a call puts in its place."""

    source: Source
    function: Callable[..., Any]
    is_hygienic: bool

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return Interpreter.current("a macro").expand(self, args, kwargs)


class Interpreter:
    #: How the user marks the functions that it parses.
    DECORATOR: ClassVar[str] = "@T.prim_func or @R.function"

    def __init__(self, module: ModuleParser, source: Source, lessons: Lessons) -> None:
        self.module, self.source = module, source
        self.context = module.writer.context
        self.names, self.regions = Names(self._names_of(source)), Regions(lessons)
        self._macro_depth = 0

    def _names_of(self, source: Source) -> dict[str, Any]:
        return source.names | self.module.names | {"__operators__": _Operators}

    @classmethod
    def current(cls, what: str) -> Self:
        parser = _current.get()
        if not isinstance(parser, cls):
            raise located_error(f"{what} can be used only in a function with {cls.DECORATOR}")
        return parser

    @staticmethod
    def active() -> Interpreter | None:
        return _current.get()

    @contextmanager
    def running(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            with originating_from(self.source.place(self.source.tree)):
                yield
        except RecursionError:
            raise self.error(self.source.tree, "this is nested too deeply to be parsed") from None
        finally:
            _current.reset(token)

    def error(self, node: ast.AST, message: str) -> Error:
        return located_error(message, self.source.place(node))

    def at(self, node: ast.AST) -> Any:
        """A context in which ops and errors come from this place."""
        return originating_from(self.source.place(node))

    def evaluate(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Name) and node.id in self.names:
            return self.names[node.id]
        tree = ast.Expression(_UseOperators(self.source).visit(node))
        code = compile(tree, self.source.file, "eval")
        with originating_from(None), running_users_code(self.source.file):
            return eval(code, self.names)

    def annotation(self, node: ast.expr) -> Any:
        if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
            return self.evaluate(node)
        try:
            inner = ast.parse(node.value.strip(), mode="eval").body
        except SyntaxError:
            raise self.error(node, "this annotation is not a Python expression") from None
        for part in ast.walk(inner):
            ast.copy_location(part, node)
        return self.evaluate(inner)

    def parameters(self) -> list[ast.arg]:
        arguments = self.source.tree.args
        for other in (
            arguments.vararg,
            arguments.kwarg,
            *arguments.kwonlyargs,
            *arguments.defaults,
        ):
            if other:
                raise self.error(other, "parameters are positional, and have no defaults")
        listed = [*arguments.posonlyargs, *arguments.args]
        if listed and listed[0].arg == "self" and not listed[0].annotation:
            del listed[0]
        for parameter in listed:
            if not parameter.annotation:
                raise self.error(parameter, f"the parameter '{parameter.arg}' needs an annotation")
        return listed

    def bind(self, name: str, value: Any) -> None:
        self.names.bind(name, value)

    def leave(self, region: Region, scopes: Sequence[Scope], results: Sequence[Any]) -> None:
        """Ends a region, which gives a result for each name that it hands on."""
        self.names.lose(region, *scopes)
        for (name, origin), result in zip(region.handed.items(), results, strict=True):
            self.names.bind(name, result, origin)

    def unpack(self, target: ast.expr, values: Sequence[Any]) -> None:
        """Binds one name for each value."""
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        if len(targets) == 1 and len(values) > 1 and isinstance(target, ast.Name):
            return self.bind(target.id, tuple(values))
        if len(targets) != len(values) or not all(isinstance(x, ast.Name) for x in targets):
            raise self.error(target, f"expected {len(values)} names here")
        for name, value in zip(self.names_in(target), values, strict=True):
            self.bind(name, value)

    @staticmethod
    def names_in(target: ast.expr) -> list[str]:
        targets = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
        return [x.id for x in targets if isinstance(x, ast.Name)]

    def visit_all(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            visit = getattr(self, f"visit_{kind_of(statement).lower()}", None)
            if visit is None:
                text = ast.unparse(statement).split("\n")[0]
                raise self.error(statement, f"{self.DECORATOR} does not support '{text[:40]}'")
            with self.at(statement):
                visit(statement)

    def split_yield(self, body: list[ast.stmt]) -> tuple[list[ast.stmt], ast.stmt | None]:
        """A region's statements, and apart from them a last one that calls `yield_`."""
        match body[-1:]:
            case [ast.Assign(value=ast.Call(callee)) | ast.Expr(ast.Call(callee)) as last]:
                if getattr(callee, "attr", None) == "yield_":
                    return body[:-1], last
        return body, None

    def bind_results(self, ending: ast.stmt | None, results: Sequence[Any]) -> None:
        for target in ending.targets if isinstance(ending, ast.Assign) else ():
            self.unpack(target, results)

    def visit_pass(self, node: ast.Pass) -> None:
        pass

    def visit_assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value, node.value)

    def visit_augassign(self, node: ast.AugAssign) -> None:
        target = node.target
        if not isinstance(target, ast.Name | ast.Subscript):
            return self.store(target, None)
        current = copy.copy(target)
        current.ctx = ast.Load()
        update = ast.copy_location(ast.BinOp(current, node.op, node.value), node)
        self.assign(target, self.evaluate(update), None)

    def assign(self, target: ast.expr, value: Any, written: ast.expr | None) -> None:
        """`written` is the expression that gave the value, where there is one."""
        if isinstance(value, Yield):
            raise self.error(target, "yield_ must be the last statement of a region")
        if isinstance(target, ast.Name):
            if isinstance(value, Undeclared) and isinstance(written, ast.Call):
                value = symbol(target.id)
            self.bind(
                target.id, value.value if isinstance(value, Meta) else self.name(target, value)
            )
        elif isinstance(target, ast.Tuple | ast.List):
            items = self.items(value, target)
            if len(items) != len(target.elts):
                raise self.error(
                    target, f"{len(items)} values cannot be given {len(target.elts)} names"
                )
            parts = written.elts if isinstance(written, ast.Tuple) else [None] * len(items)
            for triple in zip(target.elts, items, parts, strict=False):
                self.assign(*triple)
        else:
            self.store(target, value)

    def name(self, target: ast.Name, value: Any) -> Any:
        """What a name stands for once the value is assigned to it."""
        return value

    def items(self, value: Any, target: ast.expr) -> list[Any]:
        try:
            return list(value)
        except TypeError:
            raise self.error(target, f"a {kind_of(value)} cannot be unpacked") from None

    def store(self, target: ast.expr, value: Any) -> None:
        raise self.error(target, "only a name can be assigned here")

    def expand(self, macro: Macro, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if self._macro_depth >= _MOST_NESTED_MACROS:
            raise located_error(f"macros are nested deeper than {_MOST_NESTED_MACROS}")
        arguments = inspect.signature(macro.function).bind(*args, **kwargs)
        arguments.apply_defaults()
        outer, caller = self.source, self.names
        around = {macro.source.tree.name: macro} | self._names_of(macro.source)
        self.names = Names(around) if macro.is_hygienic else Names(caller, caller)
        for name, value in arguments.arguments.items():
            self.bind(name, value)
        self.source = macro.source
        self._macro_depth += 1
        *body, last = macro.source.tree.body
        returned = last.value if isinstance(last, ast.Return) else None
        self.visit_all(body if returned else [*body, last])
        result = self.evaluate(returned) if returned else None
        self._macro_depth -= 1
        [own], self.source, self.names = self.names.scopes, outer, caller
        if not macro.is_hygienic:
            # It is no local of the macro's if that reads the caller's value first.
            updated = dict.fromkeys(own.read & own.hidden.keys())
            region = self.regions.visit(macro.source.tree, "a macro", can_hand_on=False)
            caller.lose(region, Scope(origins=own.origins, changed=updated))
        return result
