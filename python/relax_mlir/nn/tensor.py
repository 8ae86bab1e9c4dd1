"""Tensors whose operators are emitted at once, so that each knows its shape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from numpy.typing import ArrayLike, NDArray

from .. import relax
from ..ir.arguments import INT64_MAX, DTypeLike, as_dtype, as_instance, as_int, as_list, kind_of
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Size, Var
from ..ir.weights import Weight
from ..relax.op.creation import size_as_tensor
from ..relax.op.definition import dtype_of, sizes_of
from .effects import IOEffect, Object


@dataclass
class Trace:
    """The function that is being built."""

    builder: relax.BlockBuilder
    #: Of the module's parameters and caches, by identity.
    names: dict[int, str]
    values: dict[int, relax.Expr] = field(default_factory=dict)
    #: Kernels that many layers call, by what they depend on, so that each is traced once.
    kernels: dict[object, relax.GlobalVar] = field(default_factory=dict)
    #: The effect that orders `debug_func`, if the module is exported with one.
    io: IOEffect | None = None


current_trace: ContextVar[Trace | None] = ContextVar("trace", default=None)


def active_trace() -> Trace:
    if (trace := current_trace.get()) is None:
        raise located_error("tensors are computed only while a module is exported; use jit")
    return trace


#: A string in a shape is one symbol wherever it stands, since each function binds its own.
_symbol = functools.cache(Var)


def with_symbols(shape: Iterable[Size | str]) -> list[Size]:
    return [_symbol(size) if isinstance(size, str) else size for size in as_list(shape, "a shape")]


def unwrap(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.expr
    if isinstance(value, Object):
        return value._expr
    return type(value)(map(unwrap, value)) if type(value) in (list, tuple) else value


def wrap(expr: relax.Expr, name: str = "") -> Any:
    """Emits an expression, and gives a tensor or a tuple of them."""
    builder = active_trace().builder
    var = builder._emitter.with_known_sizes(builder.emit(expr, name))
    is_tuple = isinstance(var.struct_info, relax.TupleStructInfo)
    return tuple(map(wrap, var)) if is_tuple else Tensor(var)


def eager(operator: Callable[..., relax.Expr]) -> Callable[..., Any]:
    """An operator of `relax.op`, on tensors. The keyword `name` names its result."""

    @functools.wraps(operator)
    def call(*args: Any, name: str = "", **kwargs: Any) -> Any:
        named = {key: unwrap(value) for key, value in kwargs.items()}
        return wrap(operator(*unwrap(args), **named), name)

    vars(call)["names_result"] = True
    return call


def _arithmetic(operator: Callable[..., relax.Expr], reflected: bool = False) -> Any:
    def method(self: Tensor, other: Tensor | Size | float) -> Any:
        is_size = isinstance(other, PrimExpr)
        operand = size_as_tensor(other).astype(self.dtype) if is_size else other  # type: ignore[arg-type]
        return eager(operator)(*((operand, self) if reflected else (self, operand)))

    return method


class Tensor:
    """A value in the function that is being exported."""

    __array_ufunc__ = None

    def __init__(self, expr: relax.Expr | None = None, *, _expr: relax.Expr | None = None) -> None:
        self._expr = as_instance(_expr if expr is None else expr, relax.Expr, "the expression")

    @staticmethod
    def placeholder(shape: Iterable[Size | str], dtype: DTypeLike, name: str = "tensor") -> Tensor:
        """Describes the result of `tensor_ir_op` or `extern`."""
        return Tensor.from_struct_info(relax.TensorStructInfo(with_symbols(shape), dtype), name)

    @staticmethod
    def from_struct_info(struct_info: relax.TensorStructInfo, name: str = "tensor") -> Tensor:
        return Tensor(relax.Var(name, struct_info))

    @staticmethod
    def from_const(data: ArrayLike) -> Tensor:
        return Tensor(relax.const(data))

    @staticmethod
    def from_scalar(data: float, dtype: DTypeLike) -> Tensor:
        return Tensor(relax.const(data, dtype))

    @property
    def expr(self) -> relax.Expr:
        return self._expr

    @property
    def shape(self) -> list[Size]:
        return list(sizes_of(self.expr))

    @property
    def dtype(self) -> str:
        return dtype_of(self.expr)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"{kind_of(self)}({self.shape}, {self.dtype!r})"

    def __bool__(self) -> bool:
        raise located_error("a tensor has no truth value until it runs; use op.where")

    def astype(self, dtype: DTypeLike) -> Tensor:
        result: Tensor = wrap(self.expr.astype(dtype))
        return result

    def reshape(self, *shape: Size | Sequence[Size]) -> Tensor:
        """A size of 0 is that of the same axis, unless the tensor is empty."""
        sizes = _listed(shape) if 0 in self.shape else copying_zeros(_listed(shape), self)
        result: Tensor = wrap(relax.op.reshape(self.expr, sizes))
        return result

    def repeat(self, repeats: int, axis: int | None = None) -> Tensor:
        result: Tensor = eager(relax.op.repeat)(self, repeats, axis)
        return result

    def permute_dims(self, *axes: int | Sequence[int]) -> Tensor:
        result: Tensor = wrap(relax.op.permute_dims(self.expr, _listed(axes) or None))
        return result

    def __getitem__(self, key: Any) -> Tensor:
        """Sizes, slices, None and `...`, as in NumPy."""
        items = list(key) if isinstance(key, tuple) else [key]
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise located_error(f"too many indices for a tensor of the shape {self.shape}")
        x, axis = self.expr, 0
        for item in items:
            if item is ...:
                axis, spare = axis + spare, 0
            elif item is None:
                x, axis = relax.op.expand_dims(x, axis), axis + 1
            elif isinstance(item, slice):
                x, axis = _sliced(x, axis, item), axis + 1
            else:
                x = relax.op.take(x, size_as_tensor(item), axis)
        result: Tensor = wrap(x)
        return result

    __iter__ = None
    __add__, __radd__ = _arithmetic(relax.op.add), _arithmetic(relax.op.add, True)
    __sub__, __rsub__ = _arithmetic(relax.op.subtract), _arithmetic(relax.op.subtract, True)
    __mul__, __rmul__ = _arithmetic(relax.op.multiply), _arithmetic(relax.op.multiply, True)
    __truediv__, __rtruediv__ = _arithmetic(relax.op.divide), _arithmetic(relax.op.divide, True)
    __pow__, __rpow__ = _arithmetic(relax.op.power), _arithmetic(relax.op.power, True)
    __floordiv__, __mod__ = _arithmetic(relax.op.floor_divide), _arithmetic(relax.op.floor_mod)
    __lt__, __le__ = _arithmetic(relax.op.less), _arithmetic(relax.op.less_equal)
    __gt__, __ge__ = _arithmetic(relax.op.greater), _arithmetic(relax.op.greater_equal)
    __matmul__, __neg__ = _arithmetic(relax.op.matmul), eager(relax.op.negative)
    maximum, minimum = _arithmetic(relax.op.maximum), _arithmetic(relax.op.minimum)


def copying_zeros(shape: Sequence[Size], x: Tensor) -> list[Size]:
    return [
        x.shape[axis] if isinstance(size, int) and size == 0 and axis < x.ndim else size
        for axis, size in enumerate(shape)
    ]


def _listed(arguments: Sequence[Any]) -> Sequence[Any]:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], Sequence) else arguments


def _sliced(x: relax.Expr, axis: int, part: slice) -> relax.Expr:
    if part.start is None and part.stop is None and part.step is None:
        return x
    step = 1 if part.step is None else as_int(part.step, "a step")
    first, last = (0, INT64_MAX) if step > 0 else (-1, -INT64_MAX)
    start, stop = (
        first if part.start is None else part.start,
        last if part.stop is None else part.stop,
    )
    return relax.op.strided_slice(x, [axis], [start], [stop], [step])


class Parameter(Tensor):
    """A weight of a module. With `data` it is a constant, and without it an argument."""

    def __init__(self, shape: Iterable[Size | str], dtype: DTypeLike | None = None) -> None:
        self.struct_info = relax.TensorStructInfo(with_symbols(shape), as_dtype(dtype or "float32"))
        #: For the user's own notes, such as how it is sharded.
        self.attrs: dict[str, Any] = {}
        self._weight: Weight | None = None

    @property
    def shape(self) -> list[Size]:
        return list(self.struct_info.shape or ())

    @property
    def dtype(self) -> str:
        return self.struct_info.dtype

    @property
    def data(self) -> NDArray[Any] | None:
        """Read-only. Assigning an array copies it."""
        return None if self._weight is None else self._weight.array

    @data.setter
    def data(self, value: ArrayLike | None) -> None:
        self._weight = None if value is None else self.converted(value, "the data")

    def converted(self, value: ArrayLike, what: str) -> Weight:
        """Floats of another width are converted. Any other difference is an error."""
        given = Weight.copy_of(value)
        is_float = "float" in given.dtype and "float" in self.dtype
        if list(given.shape) != self.shape or not (is_float or given.dtype == self.dtype):
            raise located_error(
                f"{what} is {given.dtype}{list(given.shape)}, but the parameter is "
                f"{self.dtype}{self.shape}"
            )
        return given if given.dtype == self.dtype else Weight.copy_of(given.array, self.dtype)

    def to(self, dtype: DTypeLike) -> None:
        self.struct_info = relax.TensorStructInfo(self.shape, dtype)
        self._weight = self._weight and Weight.copy_of(self._weight.array, dtype)

    @property
    def expr(self) -> relax.Expr:
        trace = active_trace()
        if id(self) not in trace.values:
            if self._weight is None:
                raise located_error("this parameter has no data, and is no attribute of the module")
            weight = relax.Constant(self._weight, trace.names.get(id(self)))
            trace.values[id(self)] = trace.builder.emit(weight)
        return trace.values[id(self)]
