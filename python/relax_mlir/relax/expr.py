"""Relax expressions, immutable and lazy: ops are made, and checked, when one is emitted."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from _relax_mlir import native
from numpy.typing import ArrayLike, NDArray

from ..ir import prim_expr
from ..ir.arguments import (
    FLOATS,
    DTypeLike,
    as_dtype,
    as_instance,
    as_int,
    as_list,
    as_name,
    as_text,
    kind_of,
)
from ..ir.equality import structural_equal
from ..ir.global_var import GlobalVar
from ..ir.origin import Origin, current_origin, located_error
from ..ir.prim_expr import NUMBERS, Number, PrimExpr, PrimLike, Size, variables_in
from ..ir.struct_info import (
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
    as_shape,
    as_struct_info,
    is_unknown_dtype,
)
from ..ir.traversal import fold
from ..ir.weights import Weight
from ..runtime import tensors

if TYPE_CHECKING:
    from .emitter import Emitter

type Operand = Expr | Number


class Expr:
    """The base of all expressions. Python's arithmetic operators build calls of `relax.op`."""

    #: What is evaluated before this expression is.
    args: tuple[Expr, ...] = ()
    origin: Origin

    __array_ufunc__ = None

    @property
    def _operands(self) -> Sequence[Expr]:
        return self.args

    @property
    def _takes_buffers(self) -> bool:
        return False

    def __init__(self, **fields: object) -> None:
        vars(self).update(fields, origin=current_origin())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a {kind_of(self)} never changes, so '{name}' cannot be set")

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        raise NotImplementedError

    @property
    def struct_info(self) -> StructInfo:
        info: StructInfo | None = vars(self).get("_struct_info")
        if info is None:
            raise located_error(f"a {kind_of(self)} has struct info once it is emitted")
        return info

    @property
    def ty(self) -> StructInfo:
        """TVM's later name for `struct_info`."""
        return self.struct_info

    def same_as(self, other: object) -> bool:
        return self is other

    def _parts(self) -> tuple[Any, ...]:
        """What equal expressions of this kind have in common."""
        return self.args

    def _difference(self, other: object) -> str | None:
        is_alike = type(self) is type(other) and isinstance(other, Expr)
        if is_alike and structural_equal(self._parts(), other._parts()):  # type: ignore[attr-defined]
            return None
        return f"{self!r} and {other!r}"

    def __call__(self, *args: ExprLike) -> Expr:
        """Calls a value that is a function."""
        return OpCall("invoke", [self, *args], lambda e, xs: e.invoke(xs[0], xs[1:]))

    def astype(self, dtype: DTypeLike) -> Expr:
        name = as_dtype(dtype)
        return OpCall(
            "astype", [self], lambda e, x: e.operator("astype", x, {"dtype": e.types.element(name)})
        )

    def __getitem__(self, index: int) -> Expr:
        return TupleGetItem(self, index)

    def __iter__(self) -> Iterator[Expr]:
        info = self.struct_info
        if not isinstance(info, TupleStructInfo):
            raise located_error(f"only a tuple can be unpacked, not a {kind_of(info)}")
        return (self[index] for index in range(len(info.fields)))

    def __bool__(self) -> bool:
        raise located_error("an expression has no truth value until it runs; use relax.If")

    def __neg__(self) -> Expr:
        return operator("negative", self)

    def __matmul__(self, other: Expr) -> Expr:
        return operator("matmul", self, other)

    def __add__(self, other: Operand) -> Expr:
        return elementwise("add", self, other)

    def __radd__(self, other: Operand) -> Expr:
        return elementwise("add", other, self)

    def __sub__(self, other: Operand) -> Expr:
        return elementwise("subtract", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return elementwise("subtract", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return elementwise("multiply", self, other)

    def __rmul__(self, other: Operand) -> Expr:
        return elementwise("multiply", other, self)

    def __truediv__(self, other: Operand) -> Expr:
        return elementwise("divide", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return elementwise("divide", other, self)

    def __floordiv__(self, other: Operand) -> Expr:
        return elementwise("floor_divide", self, other)

    def __mod__(self, other: Operand) -> Expr:
        return elementwise("floor_mod", self, other)

    def __pow__(self, other: Operand) -> Expr:
        return elementwise("power", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return elementwise("less", self, other)

    def __le__(self, other: Operand) -> Expr:
        return elementwise("less_equal", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return elementwise("greater", self, other)

    def __ge__(self, other: Operand) -> Expr:
        return elementwise("greater_equal", self, other)


class Var(Expr):
    """A parameter, or a value that was emitted. One `Var` may be a parameter of many functions."""

    name_hint: str

    def __init__(self, name_hint: str, struct_info: StructInfo | None = None) -> None:
        name = as_text(name_hint, "a variable's name")
        info = ObjectStructInfo() if struct_info is None else as_struct_info(struct_info)
        super().__init__(name_hint=name, _struct_info=info)

    def _parts(self) -> tuple[Any, ...]:
        return self.name_hint, self.struct_info

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.free_variable(self)

    def __repr__(self) -> str:
        return f"{kind_of(self)}({self.name_hint!r}, {self.struct_info})"


class DataflowVar(Var):
    """A value that is visible only inside its dataflow region."""


class Constant(Expr):
    """A tensor of fixed elements. Make one with `relax.const`."""

    _weight: Weight
    _name: str | None

    def __init__(self, data: ArrayLike | Weight, name: str | None = None) -> None:
        weight = data if isinstance(data, Weight) else Weight.copy_of(data)
        name = None if name is None else as_name(name, "a weight's name")
        super().__init__(_weight=weight, _name=name, _struct_info=weight.struct_info)

    @property
    def data(self) -> NDArray[Any]:
        return self._weight.array.view(tensors.NDArray)

    def _parts(self) -> tuple[Any, ...]:
        return self.struct_info, self._weight.digest

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        weight = self._weight
        if weight.is_small and self._name is None:
            return emitter.operator("constant", [], {"value": weight.elements(emitter.context)})
        attributes = {
            "name": emitter.module.add_weight(weight, self._name),
            "digest": weight.digest,
        }
        return emitter.operator("weight", [], attributes, [self.struct_info])


def const(value: ArrayLike, dtype: DTypeLike | None = None, name: str | None = None) -> Constant:
    """A constant, copied from `value`. A large or named one becomes a weight in `mod.params`.

    An array keeps its dtype by default. Python's numbers become float32 and int32.
    """
    return Constant(Weight.copy_of(value, dtype), name)


class ShapeExpr(Expr):
    """A list of sizes as a value."""

    values: tuple[Size, ...]

    def __init__(self, values: Iterable[Size]) -> None:
        shape = as_shape(values, signed=True)
        super().__init__(values=shape, _struct_info=ShapeStructInfo(shape))

    def _parts(self) -> tuple[Any, ...]:
        return tuple(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __getitem__(self, index: Any) -> Any:
        return self.values[index]

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.operator("shape", [], types=[self.struct_info])


class PrimValue(Expr):
    """A scalar: a number, or an expression over symbols."""

    value: PrimExpr

    def __init__(self, value: PrimLike) -> None:
        scalar = prim_expr.as_expr(value)
        info = PrimStructInfo(value=scalar) if scalar.is_size else PrimStructInfo(scalar.dtype)
        super().__init__(value=scalar, _struct_info=info)

    def _parts(self) -> tuple[Any, ...]:
        return (self.value,)

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        if self.value.is_size:
            return emitter.operator("sym.value", [], types=[self.struct_info])
        if self.value.op != "const":
            return emitter.operator("item", [emitter.compute_scalar(self.value)])
        number = native.number(emitter.types.element(self.value.dtype), self.value.value)
        return emitter.operator("scalar", [], {"value": number})


class Tuple(Expr):
    def __init__(self, fields: Iterable[ExprLike]) -> None:
        super().__init__(args=as_exprs(as_list(fields, "a tuple's fields")))

    @property
    def fields(self) -> tuple[Expr, ...]:
        return self.args

    @property
    def struct_info(self) -> StructInfo:
        def combine(node: Expr, fields: list[StructInfo]) -> StructInfo:
            return TupleStructInfo(fields) if isinstance(node, Tuple) else node.struct_info

        def fields_of(node: Expr) -> Sequence[Expr]:
            return node.args if isinstance(node, Tuple) else ()

        root: Expr = self
        return fold(root, fields_of, combine)

    def __len__(self) -> int:
        return len(self.args)

    def __iter__(self) -> Iterator[Expr]:
        return iter(self.args)

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.operator("tuple", args)


class TupleGetItem(Expr):
    index: int

    def __init__(self, tuple_value: Expr, index: int) -> None:
        super().__init__(args=(as_expr(tuple_value),), index=as_int(index, "a tuple's index"))

    @property
    def tuple_value(self) -> Expr:
        return self.args[0]

    def _parts(self) -> tuple[Any, ...]:
        return *self.args, self.index

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.item(args[0], self.index)


class Closure(Expr):
    """A function of the module as a value, with its last parameters given by `args`."""

    func: GlobalVar

    def __init__(self, func: GlobalVar, args: Iterable[ExprLike] = ()) -> None:
        super().__init__(func=as_instance(func, GlobalVar, "the function"), args=as_exprs(args))

    def _parts(self) -> tuple[Any, ...]:
        return self.func, *self.args

    def __call__(self, *args: ExprLike) -> Expr:
        call: Expr = self.func(*args, *self.args)
        return call

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        name, _, whole = emitter.functions.callee(self.func)
        params = whole.params[: max(len(whole.params) - len(args), 0)]
        own = {*variables_in(*(size for param in params for size in param.sizes()))}
        result = whole.ret.map_sizes(lambda size: size if own >= {*variables_in(size)} else None)
        info = FuncStructInfo(params, result, whole.purity)
        captures = emitter.as_arguments(args, whole.params[len(params) :])
        return emitter.operator(
            "closure", captures, {"callee": emitter.context.reference(name)}, [info]
        )


class OpCall(Expr):
    """A call of something in `relax.op`."""

    op: str
    _expand: Callable[[Emitter, list[Var]], Expr]

    def __init__(
        self, op: str, args: Iterable[object], expand: Callable[[Emitter, list[Var]], Expr]
    ) -> None:
        super().__init__(op=op, args=as_exprs(args, f"an operand of {op}"), _expand=expand)

    @property
    def _takes_buffers(self) -> bool:
        return self.op in ("to_tensor", "call_packed", "operation")

    def _emit(self, emitter: Emitter, args: list[Var]) -> Var:
        return emitter.evaluate(self._expand(emitter, args))

    def __repr__(self) -> str:
        return f"<call of {self.op} at {self.origin}>"


type ExprLike = Expr | PrimLike | Sequence[ExprLike]


def as_expr(value: object, what: str = "a value") -> Expr:
    """A list is a tuple, and a number or size is a scalar."""
    if isinstance(value, Expr):
        return value
    if isinstance(value, (PrimExpr, *NUMBERS)):
        return PrimValue(value)
    if isinstance(value, GlobalVar):
        return Closure(value)
    if isinstance(value, list | tuple):
        try:
            return Tuple(value)
        except RecursionError:
            raise located_error("lists are nested too deeply to be a tuple") from None
    advice = "; wrap it in relax.const" if isinstance(value, np.ndarray) else ""
    raise located_error(f"{what} must be a Relax expression, not {kind_of(value)}{advice}")


def as_exprs(values: Iterable[object], what: str = "a value") -> tuple[Expr, ...]:
    return tuple(as_expr(value, what) for value in values)


def tensor_info(value: Expr, op: str, *, ranked: bool = False) -> TensorStructInfo:
    info = value.struct_info
    if not isinstance(info, TensorStructInfo):
        raise located_error(f"{op}: the operand must be a tensor, not a {kind_of(info)}")
    if not info.dtype:
        raise located_error(f"{op}: the operand's dtype must be known; use match_cast")
    if ranked and info.ndim < 0:
        raise located_error(f"{op}: the operand's rank must be known; use match_cast")
    return info


def operator(
    op: str, *args: object, out_dtype: DTypeLike | None = None, **attributes: object
) -> Expr:
    """One op of the relax dialect. Attributes that are None or False are left out."""
    given = {key: v for key, v in attributes.items() if v is not None and v is not False}
    if is_unknown_dtype(out_dtype):
        return OpCall(op, args, lambda e, operands: e.operator(op, operands, given))
    dtype = as_dtype(out_dtype)
    return OpCall(
        op, args, lambda e, xs: e.operator(op, xs, given | {"out_dtype": e.types.element(dtype)})
    )


def deferred(op: str, args: Iterable[object], expand: Callable[..., Expr]) -> Expr:
    """The ops that `expand` picks once the operands have struct info."""
    return OpCall(op, args, lambda _, operands: expand(*operands))


def number_like(value: Operand, other: Expr, op: str) -> Expr:
    """A number becomes a constant with the dtype of `other`, if it is a value of that dtype."""
    if not isinstance(value, NUMBERS):
        return value
    dtype = tensor_info(other, op).dtype
    scalar = prim_expr.const(value, dtype).value
    return const(scalar if dtype in FLOATS else np.dtype(dtype).type(scalar), dtype)


def elementwise(op: str, lhs: Operand, rhs: Operand) -> Expr:
    """A binary operator, of tensors, scalars and Python's numbers. Two scalars give a scalar."""
    sides: list[Any] = [lhs, rhs]
    for position in (1, 0):
        side, other = sides[position], sides[1 - position]
        if (
            isinstance(side, PrimValue)
            and side.value.op == "const"
            and not isinstance(other, NUMBERS)
        ):
            sides[position] = side.value.value
    if all(isinstance(side, NUMBERS) for side in sides):
        sides[0] = PrimValue(sides[0])
    given = [side for side in sides if not isinstance(side, NUMBERS)]

    def expand(emitter: Emitter, operands: list[Var]) -> Expr:
        arrays = [emitter.as_operand(operand, op) for operand in operands]
        values = iter(arrays)
        both = [
            number_like(side, arrays[0], op) if isinstance(side, NUMBERS) else next(values)
            for side in sides
        ]
        result = emitter.operator(op, emitter.evaluate_all(both))
        are_scalars = all(isinstance(x.struct_info, PrimStructInfo) for x in operands)
        return emitter.operator("item", [result]) if are_scalars else result

    return OpCall(op, given, expand)
