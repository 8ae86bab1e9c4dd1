"""What kernels and functions share: statements are visited, and expressions are left to Python."""

from __future__ import annotations

import ast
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
from .source import Source, running_users_code
from .values import Undeclared, symbol

if TYPE_CHECKING:
    from .modules import ModuleParser

_current: ContextVar[Interpreter | None] = ContextVar("parser", default=None)
_MISSING = object()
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
    def shift(name: str, lhs: Any, rhs: Any) -> Any:
        is_left = name == "LShift"
        if isinstance(lhs, PrimExpr) or isinstance(rhs, PrimExpr):
            return (intrinsics.shift_left if is_left else intrinsics.shift_right)(lhs, rhs)
        return lhs << rhs if is_left else lhs >> rhs


class _UseOperators(ast.NodeTransformer):
    @staticmethod
    def _call(node: ast.expr, name: str, *arguments: ast.expr | str) -> ast.expr:
        helper = ast.Attribute(ast.Name("__operators__", ast.Load()), name, ast.Load())
        values = [ast.Constant(x) if isinstance(x, str) else x for x in arguments]
        return ast.fix_missing_locations(ast.copy_location(ast.Call(helper, values, []), node))

    @staticmethod
    def _later(node: ast.expr) -> ast.expr:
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

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not isinstance(node.op, ast.LShift | ast.RShift):
            return node
        return self._call(node, "shift", kind_of(node.op), node.left, node.right)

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

    def __init__(self, module: ModuleParser, source: Source) -> None:
        self.module, self.source = module, source
        self.context = module.writer.context
        self.names = self._names_of(source)
        #: For each open scope, what its names meant before.
        self._hidden: list[dict[str, Any]] = [{}]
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
        tree = ast.Expression(_UseOperators().visit(node))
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
        self._hidden[-1].setdefault(name, self.names.get(name, _MISSING))
        self.names[name] = value

    @contextmanager
    def scope(self) -> Iterator[None]:
        self._hidden.append({})
        yield
        for name, value in self._hidden.pop().items():
            if value is _MISSING:
                del self.names[name]
            else:
                self.names[name] = value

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
        if isinstance(ending, ast.Assign):
            self.unpack(ending.targets[0], results)

    def visit_pass(self, node: ast.Pass) -> None:
        pass

    def visit_assign(self, node: ast.Assign) -> None:
        value = self.evaluate(node.value)
        for target in node.targets:
            self.assign(target, value, node.value)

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
        outer = self.source, self.names, self._hidden
        around = {macro.source.tree.name: macro} | self._names_of(macro.source)
        self.names = (around if macro.is_hygienic else self.names) | arguments.arguments
        self.source, self._hidden = macro.source, [{}]
        self._macro_depth += 1
        *body, last = macro.source.tree.body
        returned = last.value if isinstance(last, ast.Return) else None
        self.visit_all(body if returned else [*body, last])
        result = self.evaluate(returned) if returned else None
        self._macro_depth -= 1
        self.source, self.names, self._hidden = outer
        return result
