"""The bindings of a function as expressions, for code that inspects or rewrites them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from _relax_mlir import native

from ..ir import prim_expr
from ..ir.contents import Contents
from ..ir.function import functions_of
from ..ir.operator import Op
from ..ir.origin import current_origin, located_error, originating_from
from ..ir.struct_info import StructInfo, TupleStructInfo
from ..ir.types import Types
from ..ir.weights import Weight
from .calls import Call, ExternFunc, GlobalVar
from .composites import composite_of, options_of, region_of, yielded_for
from .emitter import Emitter
from .expr import Constant, DataflowVar, Expr, PrimValue, ShapeExpr, Tuple, TupleGetItem, Var
from .op_names import tvm_name

#: These stand in their users' arguments, and are no bindings.
LEAVES = ("relax.constant", "relax.weight", "relax.scalar", "relax.shape", "sym.value")
#: What an attribute that is left out means, if not None.
_FLAGS = ("keepdims", "channels_last", "impure", "pure", "zeroed")
#: TVM's attributes of a window, with the channels first and last.
_LAYOUTS = {
    **dict.fromkeys(["data_layout", "layout", "out_layout"], ("NC*", "N*C")),
    "kernel_layout": ("OI*", "OI*"),
}


def attribute_value(attribute: native.Attribute) -> Any:
    """As `relax.op` takes it: a dtype by name, a device, a list of axes."""
    value = native.decode(attribute)
    if isinstance(value, native.Type):
        return value.describe()[-1]
    if isinstance(value, native.Attribute):
        return value.to_python()
    return list(value) if isinstance(value, tuple) else value


class Attrs(Mapping[str, Any]):
    """An op's attributes, as `attrs.axis` or `attrs["axis"]`. One that is left out is None."""

    def __init__(self, attributes: dict[str, native.Attribute], types: Types) -> None:
        self._attributes, self._types = attributes, types

    def moved_to(self, types: Types) -> dict[str, Any]:
        """As the attributes of an op in another function, or another module."""

        def move(attribute: native.Attribute) -> Any:
            if attribute.is_size:
                return types.dims([self._types.symbols.read(attribute)])[0]
            items = native.decode(attribute)
            if isinstance(items, list) and any(getattr(x, "is_size", False) for x in items):
                return types.context.attribute(list(map(move, items)))
            is_here = types.context is self._types.context
            return attribute if is_here else types.context.parse_attribute(attribute.text())

        return {key: move(attribute) for key, attribute in self._attributes.items()}

    def __getitem__(self, key: str) -> Any:
        return attribute_value(self._attributes[key])

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_"):
            raise AttributeError(key)
        if key in _LAYOUTS and "strides" in self._attributes:
            spatial = "DHW"[-len(self["strides"]) :]
            first, last = _LAYOUTS[key]
            return (last if self.channels_last else first).replace("*", spatial)
        return self.get("size" if key == "pool_size" else key, False if key in _FLAGS else None)

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes)

    def __len__(self) -> int:
        return len(self._attributes)

    def __repr__(self) -> str:
        return repr(dict(self))


class _Options(Attrs):
    """Those of a composite."""

    def __getitem__(self, key: str) -> Any:
        return self._attributes[key]


def _made[E: Expr](kind: type[E], **fields: object) -> E:
    expr = object.__new__(kind)
    vars(expr).update(fields, origin=current_origin())
    return expr


def _ends_dataflow(operation: native.Operation) -> bool:
    parent = operation.parent
    return operation.name == "relax.yield" and bool(parent and parent.name == "relax.dataflow")


class Bindings:
    """Describes the values of one function. Each has one `Var`, so identity tells them apart."""

    def __init__(self, types: Types, weights: Mapping[str, Weight], owner: object) -> None:
        """`owner` keeps the function's ops alive."""
        self._types, self._weights, self._owner = types, weights, owner
        #: Those of the module, unless it is being edited.
        self.functions = functools.cache(
            lambda: functions_of(owner) if isinstance(owner, Contents) else {}
        )
        self._exprs: dict[int, Expr] = {}
        self._values: dict[Expr, native.Value] = {}
        self._operations: dict[Expr, native.Operation] = {}
        self._temporary: list[Expr] = []
        #: Whether a composite is a binding, rather than its parts being so.
        self.is_whole: Callable[[native.Operation], bool] = lambda _: True
        #: Whether `lookup` goes into a composite, and whether it has given one whole.
        self.looks_up_parts = self.gave_composite = False

    def forget_rewritten(self) -> None:
        """After a rewrite, any op may be gone, or have another type. Parameters stay."""
        self._operations.clear()
        for expr in self._temporary:
            del self._exprs[self._values.pop(expr).id]
        self._temporary.clear()

    def forget_all(self) -> None:
        for table in (self._exprs, self._values, self._operations, self._temporary):
            table.clear()

    def value_of(self, expr: Expr) -> native.Value | None:
        return self._values.get(expr)

    def operation_of(self, expr: Expr) -> native.Operation | None:
        """The op that `definition` described by this."""
        return self._operations.get(expr)

    def operand(self, value: native.Value) -> Expr:
        """A constant, a shape or a scalar, or else a `Var`."""
        if value.id not in self._exprs:
            expr = self._leaf(value)
            self._exprs[value.id] = expr = self._variable(value) if expr is None else expr
            self._values[expr] = value
            vars(expr)["_described_by"] = self
            self._temporary += [expr] if value.producer else []
        return self._exprs[value.id]

    def describe_as(self, value: native.Value, expr: Expr) -> None:
        self._exprs[value.id] = expr

    def _variable(self, value: native.Value) -> Var:
        producer = value.producer
        is_local = producer and region_of(producer) == "dataflow"
        is_local = is_local and not any(map(_ends_dataflow, value.users()))
        info, kind = self._types.read(value.type), DataflowVar if is_local else Var
        return _made(kind, name_hint=value.label, _struct_info=info, _emitted=True)

    def _leaf(self, value: native.Value) -> Expr | None:
        producer = value.producer
        if not producer or producer.name not in LEAVES:
            return None
        info: Any = self._types.read(value.type)
        attributes = {key: native.decode(x) for key, x in producer.attributes.items()}
        if producer.name == "relax.weight":
            return Constant(self._weights[attributes["name"]], attributes["name"])
        if producer.name == "relax.constant":
            return (
                Constant(attributes["value"])
                if isinstance(attributes["value"], np.ndarray)
                else None
            )
        if producer.name == "relax.shape":
            return ShapeExpr(info.sizes())
        is_size = producer.name == "sym.value"
        return PrimValue(
            info.value if is_size else prim_expr.const(attributes["value"], info.dtype)
        )

    def result_info(self, operation: native.Operation) -> StructInfo:
        infos = [self._types.read(value.type) for value in operation.results]
        return (
            infos[0]
            if len(infos) == 1 or operation.name == "relax.match_cast"
            else TupleStructInfo(infos)
        )

    def is_binding(self, operation: native.Operation) -> bool:
        """Whether `definition` describes it: it has no regions, or is a composite of `relax.op`."""
        if not operation.regions:
            return True
        return composite_of(operation, self._types) is not None and self.is_whole(operation)

    def definition(self, operation: native.Operation) -> Expr:
        """What a binding computes, in terms of its operands."""
        operands = tuple(map(self.operand, operation.operands))
        attributes, info = operation.attributes, self.result_info(operation)
        expr: Expr
        if operation.name == "relax.tuple":
            expr = Tuple(operands)
        elif operation.name == "relax.tuple_item":
            index = native.decode(attributes["index"])
            expr = _made(TupleGetItem, args=operands, index=index, _struct_info=info)
        else:
            op, args = self._callee_and_arguments(operation, operands)
            attrs = Attrs(attributes, self._types)
            if whole := composite_of(operation, self._types):
                attrs = _Options(
                    whole.all_options(operands, options_of(operation, self._types)), self._types
                )
                args = tuple(whole.call_arguments(operands, attrs))
            results = [self._types.read(value.type) for value in operation.results]
            expr = _made(
                Call,
                op=op,
                args=args,
                attrs=attrs,
                sinfo_args=results,
                _struct_info=info,
            )
            with originating_from(operation.origin):
                vars(expr)["_remade"] = Call(op, args, expr.attrs, results)
        vars(expr)["origin"] = operation.origin or expr.origin
        self._operations[expr] = operation
        vars(expr)["_described_by"] = self
        return expr

    def _callee_and_arguments(
        self, operation: native.Operation, operands: tuple[Expr, ...]
    ) -> tuple[Op | GlobalVar, tuple[Any, ...]]:
        """As TVM lays them out."""
        attributes, op = operation.attributes, Op(tvm_name(operation))
        if "callee" in attributes:
            name = native.decode(attributes["callee"])
            callee = GlobalVar(name, self.functions().get(name))
            if operation.name == "relax.closure":
                return op, (callee, *operands)
            is_direct = operation.name in ("relax.call", "tir.call")
            return (callee, operands) if is_direct else (op, (callee, Tuple(operands)))
        if operation.name in ("relax.call_packed", "relax.call_dps_packed"):
            func = ExternFunc(native.decode(attributes["name"]))
            return op, (func, Tuple(operands)) if "dps" in operation.name else (func, *operands)
        return op, (Tuple(operands),) if operation.name == "relax.concat" else operands

    def lookup(self, expr: Expr) -> Expr | None:
        """What a `Var` is bound to. None for a parameter, or what comes out of a branch or loop."""
        value = self.value_of(expr) if isinstance(expr, Var) else None
        producer = value and value.producer
        if not value or not producer or producer.name in ("relax.if", "relax.loop"):
            return None
        if producer.regions and (self.looks_up_parts or not self.is_binding(producer)):
            inner = self.operand(yielded_for(value))
            return self.lookup(inner) if isinstance(inner, Var) else inner
        self.gave_composite |= bool(producer.regions)
        if len(producer.results) == 1 or producer.name == "relax.match_cast":
            return self.definition(producer)
        return TupleGetItem(
            self.definition(producer), [x.id for x in producer.results].index(value.id)
        )


class RewritingEmitter(Emitter):
    """Emits into a function that exists, and takes the expressions that describe its values."""

    bindings: Bindings

    def _known(self, node: Expr) -> Var | None:
        value = self.bindings.value_of(node)
        operation = self.bindings.operation_of(node)
        if operation and operation.id != self.root_id:
            results = [self.wrap(result) for result in operation.results]
            return (
                results[0]
                if len(results) == 1 or operation.name == "relax.match_cast"
                else self.group(results)
            )
        if value is None:
            return super()._known(node)
        if not isinstance(node, Var):
            return self.wrap(value)
        return node if node in self._bindings else self.bind(node, value)

    #: The op that is being replaced. It goes away, so whatever describes it is emitted again.
    root_id = 0

    def free_variable(self, var: Var) -> Var:
        raise located_error(
            f"'{var.name_hint}' is not a value of this function, or is from an earlier rewrite"
        )
