"""Defining an operator in Python, from core operators, tensor expressions and loops."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Concatenate

from ... import tir
from ...errors import Error
from ...ir.arguments import FLOATS, INTEGERS, as_int, as_ints
from ...ir.origin import located_error
from ...ir.prim_expr import Size
from ...ir.struct_info import Shape
from ...tir.lowering import lower_kernel
from ...tir.statements import Alloc
from .. import te_calls
from ..calls import GlobalVar, call_tir, call_tir_inplace
from ..composites import Arguments, lazy_operator
from ..emitter import Emitter
from ..expr import Expr, Var, as_expr, operator, tensor_info
from .arithmetic import clip
from .layout import flatten

HALVES = ("float16", "bfloat16")
#: Numbers that become sizes are clamped to this, so that arithmetic on them cannot overflow.
LARGEST_BOUND = 2**48


def dtype_of(value: Expr) -> str:
    """Of a tensor that was emitted."""
    return tensor_info(as_expr(value, "an operand"), "operator").dtype


def sizes_of(value: Expr) -> Shape:
    """Of a tensor that was emitted."""
    return Shape(tensor_info(as_expr(value, "an operand"), "operator", ranked=True).sizes())


def working_dtype(dtype: str) -> str:
    return "float32" if dtype in HALVES else dtype


def widened(x: Expr) -> Expr:
    """Half-precision floats as float32, for a computation of several steps."""
    return x.astype("float32") if dtype_of(x) in HALVES else x


def narrowed(result: Expr, like: Expr) -> Expr:
    """Undoes `widened`."""
    return result.astype(dtype_of(like)) if dtype_of(like) in HALVES else result


class Steps:
    """Emits the parts of one operator, and starts its messages with that operator's name."""

    def __init__(self, emitter: Emitter, name: str) -> None:
        self._emitter, self._name = emitter, name

    def emit(self, expr: Expr) -> Var:
        """The expression's value, with a symbol for each size that is not known."""
        return self._emitter.with_known_sizes(self._emitter.evaluate(as_expr(expr)))

    def as_operand(self, x: Expr) -> Var:
        """A scalar becomes one without axes."""
        return self._emitter.as_operand(self.emit(x), self._name)

    def cast(self, x: Expr, dtype: str) -> Var:
        var = self.emit(x)
        return var if dtype_of(var) == dtype else self.emit(var.astype(dtype))

    def te(self, function: Callable[..., Any], *args: Any, **attributes: object) -> Var:
        """The result of a function in TE, which gets a `te.Tensor` for each tensor."""
        name = self._name.lower()
        return self.emit(te_calls.call_te(self._emitter, function, args, {}, name, attributes))

    def error(self, message: str) -> Error:
        return located_error(f"{self._name}: {message}")

    def check(self, lhs: Size, rhs: Size, message: str, *, at_most: bool = False) -> None:
        """Requires `lhs == rhs`, or `lhs <= rhs`: now if that is known, and else at run time."""
        self._emitter.check(lhs, rhs, f"{self._name}: {message}", at_most=at_most)

    def check_shape(self, x: Expr, wanted: Iterable[Size], what: str) -> None:
        given, sizes = sizes_of(x), list(wanted)
        message = f"{what} must have the shape {Shape(sizes)}, not {given}"
        self.check(len(given), len(sizes), message)
        for pair in zip(given, sizes, strict=True):
            self.check(*pair, message)

    def require(self, condition: Expr, message: str) -> None:
        """Fails the call unless every element of a bool tensor is true."""
        [holds] = self.name_sizes(operator("min", condition))
        self.check(1, holds, message, at_most=True)

    def ranked(self, x: Expr, rank: int, what: str, *, or_more: bool = False) -> Shape:
        sizes = sizes_of(x)
        if len(sizes) < rank or (len(sizes) > rank and not or_more):
            count = f"{'at least ' * or_more}{rank} {'axis' if rank == 1 else 'axes'}"
            raise self.error(f"{what} must have {count}, but has the shape {sizes}")
        return sizes

    def floats(self, x: Expr) -> Expr:
        if dtype_of(x) not in FLOATS:
            raise self.error(f"needs floating-point elements, not {dtype_of(x)}")
        return x

    def indices(self, x: Expr) -> Expr:
        if dtype_of(x) not in INTEGERS:
            raise self.error(f"the indices must be integers, not {dtype_of(x)}")
        return x

    def one_of[T](self, name: str, value: T, choices: Iterable[T]) -> T:
        if value not in (listed := list(choices)):
            names = ", ".join(map(repr, listed))
            raise self.error(f"{name}={value!r} is not supported; the choices are {names}")
        return value

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= as_int(axis, "axis") < rank:
            raise self.error(f"axis {axis} is out of range for a tensor of rank {rank}")
        return int(axis) % rank

    def axes(self, axes: int | Iterable[int], rank: int) -> list[int]:
        return [self.axis(axis, rank) for axis in as_ints(axes, "axes")]

    def name_sizes(self, integers: Expr, *, signed: bool = False) -> list[Size]:
        """The elements of a small tensor as sizes. A negative one is an error unless `signed`."""
        vector = self.cast(flatten(integers), "int64")
        if not isinstance(sizes_of(vector)[0], int):
            raise self.error("a list of sizes whose length is known only at run time")
        if (known := self._emitter.known_elements(vector)) is not None and signed:
            return known
        if not signed:
            return list(self.emit(operator("tensor_to_shape", vector)).struct_info.sizes())  # type: ignore[arg-type]
        positive = self.name_sizes(clip(vector, 0, LARGEST_BOUND))
        negative = self.name_sizes(-clip(vector, -LARGEST_BOUND, 0))
        return [above - below for above, below in zip(positive, negative, strict=True)]


class Loops(tir.KernelBuilder):
    """A kernel written in its caller's sizes. Its operands are declared before its results."""

    def __init__(self, steps: Steps) -> None:
        super().__init__()
        self._steps = steps
        self._operands: list[Var] = []
        self._updates = self._is_direct = False

    def operand(self, name: str, x: Expr, *, updated: bool = False) -> tir.Buffer:
        var = self._steps.emit(x)
        self._operands.append(var)
        self._updates |= updated
        return self.buffer(name, sizes_of(var), dtype_of(var), "inout" if updated else "read")

    def state(self, name: str, buffer: Var) -> tir.Buffer:
        """A buffer of the caller's. The kernel is then called directly, and has no results."""
        info: Any = buffer.struct_info
        self._operands.append(buffer)
        self._is_direct = True
        return self.buffer(name, info.sizes(), info.dtype, "inout")

    def result(self, name: str, shape: Iterable[Size], dtype: str) -> tir.Buffer:
        return self.buffer(name, shape, dtype, "out")

    def scratch(self, name: str, shape: Iterable[Size], dtype: str) -> tir.Buffer:
        """Like `alloc`, without the zeros."""
        buffer = tir.Buffer(shape, dtype, name, self._add)
        self._add(Alloc(buffer))
        return buffer

    def run(self) -> Var:
        """The updated operands and the results; several are a tuple."""
        emitter = self._steps._emitter
        module = emitter.module
        name = module.free_name(self._steps._name.lower())
        sizes = lower_kernel(module, name, self._kernel, solved_from=len(self._operands))
        callee = GlobalVar(emitter.functions.kernel_handle(module.builder.share_kernel(name)))
        if self._is_direct:
            return self._steps.emit(callee(*self._operands, *sizes))
        call = call_tir_inplace if self._updates else call_tir
        return self._steps.emit(call(callee, self._operands, tir_vars=sizes))


type _Expand[**P] = Callable[Concatenate[Steps, P], Expr]


def _define(expand: _Expand[...], **choices: Any) -> Callable[..., Expr]:
    name, full = expand.__name__.lstrip("_"), inspect.signature(expand)
    return lazy_operator(
        expand,
        full.replace(parameters=list(full.parameters.values())[1:]),
        lambda emitter, given: expand(Steps(emitter, name), **given),
        Emitter.with_known_sizes,
        **choices,
    )


def definition[**P](expand: _Expand[P]) -> Callable[P, Expr]:
    """Makes a composite of `expand(steps, ...)`, whose tensors have struct info by then."""
    return _define(expand)


def definition_named[**P](
    variants: Mapping[str, Callable[[Arguments], bool]],
) -> Callable[[_Expand[P]], Callable[P, Expr]]:
    """The same for an operator that has several names in TVM, each with when it applies."""
    return lambda expand: _define(expand, variants=variants)


def by_spatial_axes(template: str) -> dict[str, Callable[[Arguments], bool]]:
    """Names such as "avg_pool2d", by the rank of `data`."""

    def has_axes(count: int, given: Arguments) -> bool:
        info = getattr(given["data"], "struct_info", None)
        return getattr(info, "ndim", None) == count + 2

    return {template.format(n): functools.partial(has_axes, n) for n in (1, 2, 3)}


def expansion[**P](expand: _Expand[P]) -> Callable[P, Expr]:
    """Like `definition`, for the way to a core operator, which has the name itself."""
    return _define(expand, is_whole=False)
