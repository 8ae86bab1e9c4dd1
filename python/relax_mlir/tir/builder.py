"""Writing a kernel with plain loops and stores."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ..ir.arguments import INTEGERS, MAX_NESTING, DTypeLike, as_dtype, as_instance, as_name, as_text
from ..ir.function import PrimFunc
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, PrimLike, Size, Var, as_expr, const
from ..ir.struct_info import PrimStructInfo, as_access, as_shape
from . import statements
from .intrinsics import as_condition
from .lowering import make_prim_func
from .statements import Buffer, Kernel, Parameter, Statement, loop_index


class KernelBuilder:
    """Parameters come in the order in which they are declared.

    An expression is evaluated by the statement that uses it; `let` takes its value at once.
    """

    def __init__(self, name: str = "main") -> None:
        self._name = as_name(name, "a kernel's name")
        self._kernel = Kernel([], [])
        self._bodies = [self._kernel.body]

    def get(self) -> PrimFunc:
        """Checks the kernel, and infers the modes that were left out."""
        if len(self._bodies) > 1:
            raise located_error("the kernel is not finished: this is inside one of its loops")
        return make_prim_func(self._name, self._kernel)

    def buffer(
        self,
        name: str,
        shape: Iterable[Size],
        dtype: DTypeLike = "float32",
        access: str | None = None,
    ) -> Buffer:
        """A parameter. `access` is "read", "out" or "inout"; without it, the body decides."""
        buffer = Buffer(shape, dtype, name, self._add)
        mode = None if access is None else as_access(access)
        self._kernel.parameters.append(Parameter(buffer, mode))
        return buffer

    def scalar(self, name: str, dtype: DTypeLike = "float32") -> PrimExpr:
        """A scalar parameter."""
        scalar = PrimExpr("scalar", as_dtype(dtype), value=as_text(name, "a name"))
        self._kernel.parameters.append(Parameter(scalar))
        return scalar

    def size(self, symbol: Var) -> Var:
        """A scalar parameter that gives a symbol its value."""
        if not as_instance(symbol, Var, "a symbol").is_size:
            raise located_error(f"a symbol must be an integer, not {symbol.dtype}")
        self._kernel.parameters.append(Parameter(symbol, is_symbol=True))
        return symbol

    def alloc(self, shape: Iterable[Size], dtype: DTypeLike = "float32", name: str = "") -> Buffer:
        """A buffer of zeros that lives as long as the enclosing loop's body, or the kernel."""
        buffer = Buffer(shape, dtype, name or "buffer", self._add)
        self._add(statements.Alloc(buffer, zeroed=True))
        return buffer

    def view(self, source: Buffer, shape: Iterable[Size], offset: PrimLike | None = None) -> Buffer:
        """Consecutive elements of a buffer under another shape, starting `offset` elements in."""
        source = as_instance(source, Buffer, "the source of a view")
        buffer = Buffer(shape, source.dtype, source.name, self._add)
        start = None if offset is None else _as_integer(offset, "an offset")
        self._add(statements.View(buffer, source, start))
        return buffer

    def let(self, value: PrimLike, name: str = "value") -> PrimExpr:
        expr = as_expr(value)
        variable = PrimExpr("scalar", expr.dtype, value=name)
        self._add(statements.Let(variable, expr))
        return variable

    def call(self, kernel: PrimFunc, *args: Buffer | PrimLike) -> None:
        """Calls another kernel, which comes along into whatever module this one is put in."""
        params = as_instance(kernel, PrimFunc, "the callee").struct_info.params
        if len(args) != len(params):
            raise located_error(
                f"'{kernel.name}' takes {len(params)} arguments, but is given {len(args)}"
            )
        arguments = tuple(
            arg
            if isinstance(arg, Buffer | PrimExpr)
            else const(arg, param.dtype if isinstance(param, PrimStructInfo) else None)
            for arg, param in zip(args, params, strict=True)
        )
        self._add(statements.Call(kernel, arguments))

    def assert_(self, condition: PrimLike, message: str) -> None:
        """Fails the call unless the condition holds."""
        self._add(statements.Assert(as_condition(condition), as_text(message, "a message")))

    @contextmanager
    def loop(
        self, extent: PrimLike, name: str = "i", *, parallel: bool = False
    ) -> Iterator[PrimExpr]:
        """Counts from zero, in order unless it is `parallel`."""
        index, count = loop_index(as_text(name, "a name")), _as_integer(extent, "an extent")
        loop = statements.For(index, count, bool(parallel), [])
        with self._inside(loop.body):
            yield index
        self._add(loop)

    @contextmanager
    def block(self, *extents: Size) -> Iterator[tuple[PrimExpr, ...]]:
        """Every point of a box, in any order: none may read or write what another writes."""
        indices = tuple(loop_index(f"i{axis}") for axis in range(len(extents)))
        block = statements.Block(indices, as_shape(extents, "a block's extents"), [])
        with self._inside(block.body):
            yield indices
        self._add(block)

    @contextmanager
    def if_(self, condition: PrimLike) -> Iterator[None]:
        branch = statements.Branch(as_condition(condition), [], [])
        with self._inside(branch.body):
            yield
        self._add(branch)

    @contextmanager
    def else_(self) -> Iterator[None]:
        last = self._bodies[-1][-1] if self._bodies[-1] else None
        if not isinstance(last, statements.Branch) or last.otherwise:
            raise located_error("else_ must directly follow an if_")
        with self._inside(last.otherwise):
            yield

    def _add(self, statement: Statement) -> None:
        self._bodies[-1].append(statement)

    @contextmanager
    def _inside(self, body: list[Statement]) -> Iterator[None]:
        if len(self._bodies) > MAX_NESTING:
            raise located_error(f"regions are nested deeper than the limit of {MAX_NESTING}")
        self._bodies.append(body)
        try:
            yield
        finally:
            self._bodies.pop()


def _as_integer(value: PrimLike, what: str) -> PrimExpr:
    expr = as_expr(value)
    if expr.dtype not in INTEGERS:
        raise located_error(f"{what} must be an integer, not {expr.dtype}")
    return expr
