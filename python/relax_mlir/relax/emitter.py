"""Turning expressions into the ops of one function, and tracking what is in scope there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from _relax_mlir import native

from ..ir import prim_expr
from ..ir.arguments import MAX_NESTING, kind_of
from ..ir.device import VDevice
from ..ir.origin import Origin, current_origin, located_error, originating_from
from ..ir.prim_expr import PrimExpr, Size, variables_in
from ..ir.struct_info import (
    BufferStructInfo,
    FuncStructInfo,
    ObjectStructInfo,
    PrimStructInfo,
    ShapeStructInfo,
    StructInfo,
    TensorStructInfo,
    TupleStructInfo,
    result_of_call,
    with_kind_of,
)
from ..ir.traversal import fold
from ..tir import statements as s
from ..tir.lowering import lower_kernel
from .expr import DataflowVar, Expr, ShapeExpr, Var, as_exprs, operator, tensor_info
from .globals import Globals

#: The results of an op with none or several are not made a tuple until they are used as one.
type _Binding = native.Value | tuple[Var, ...]


@dataclass
class Region:
    kind: str
    block: native.Block
    variables: list[Var] = field(default_factory=list)
    #: The symbols bound here, with their values unless the signature binds them.
    symbols: list[tuple[prim_expr.Var, native.Value | None]] = field(default_factory=list)


class Mark(NamedTuple):
    """The end of a region at some moment, with the numbers of its variables and symbols."""

    position: native.Position
    variables: int
    symbols: int


class Emitter:
    def __init__(self, functions: Globals, name: str) -> None:
        self.functions = functions
        self.module = functions.module
        self.context = self.module.context
        self.types = self.module.new_types()
        self.name = name
        self.regions: list[Region] = []
        #: The variables used so far, while the parameters are still to be named. Otherwise None.
        self.late_parameters: dict[Var, native.Value] | None = None
        #: Whether a buffer stands for what it holds wherever a tensor is wanted, as in script.
        self.reads_buffers = False
        #: For a variable of the user's, or of another function, the value that stands for it here.
        self.substitutes: dict[Expr, Var] = {}
        self._bindings: dict[Var, _Binding] = {}
        self._symbols: set[prim_expr.Var] = set()
        #: The symbols that a `match_cast` has bound, in any region.
        self._cast_symbols: set[prim_expr.Var] = set()

    @property
    def region(self) -> Region:
        return self.regions[-1]

    def evaluate(self, expr: Expr) -> Var:
        """Emits the ops of an expression. A part that it mentions twice is emitted once."""
        if expr in self._bindings:
            return expr
        return fold(expr, self._operands_of, self._emit_node)

    def evaluate_all(self, values: Sequence[object]) -> list[Var]:
        results: dict[int, Var] = {}
        exprs = as_exprs(values)
        return [fold(expr, self._operands_of, self._emit_node, results) for expr in exprs]

    def _known(self, node: Expr) -> Var | None:
        """The value of an expression that needs no ops."""
        node = self.substitutes.get(node, node)
        return node if isinstance(node, Var) and node in self._bindings else None

    def _operands_of(self, node: Expr) -> Sequence[Expr]:
        return node._operands if self._known(node) is None else ()

    def _emit_node(self, node: Expr, args: list[Var]) -> Var:
        if (known := self._known(node)) is not None:
            return known
        if isinstance(node, Var):
            return self.free_variable(node)
        with originating_from(node.origin):
            if self.reads_buffers and not node._takes_buffers:
                args = list(map(self.as_tensor, args))
            return node._emit(self, args)

    def as_tensor(self, var: Var) -> Var:
        """What a buffer holds now. Any other value stays as it is."""
        is_buffer = isinstance(var.struct_info, BufferStructInfo)
        return self.operator("to_tensor", [var]) if is_buffer else var

    def as_operand(self, var: Var, op: str) -> Var:
        """A tensor that operators take. A scalar becomes one without axes."""
        match var.struct_info:
            case PrimStructInfo(value=None, dtype=dtype):
                return self.compute_scalar(PrimExpr("scalar", dtype, value="x"), var)
            case PrimStructInfo(value=size):
                vector = operator("shape_to_tensor", ShapeExpr([size]))  # type: ignore[list-item]
                return self.evaluate(operator("reshape", vector, ShapeExpr([])))
            case TensorStructInfo(dtype=""):
                tensor_info(var, op)
        return var

    def compute_scalar(self, value: PrimExpr, operand: Var | None = None) -> Var:
        """A tensor without axes, of an expression over symbols or of the scalar `operand`."""
        given = [] if operand is None else [operand]
        result = s.Array([], value.dtype, "result")
        parameters = [s.Parameter(value)] * len(given) + [s.Parameter(result, "out")]
        kernel = s.Kernel(parameters, [s.Block((), (), [s.Store(result, (), value)])])
        name = self.module.free_name("scalar")
        given += self.evaluate_all(lower_kernel(self.module, name, kernel, solved_from=len(given)))
        name = self.functions.kernel_handle(self.module.builder.share_kernel(name)).name
        callee = {"callee": self.context.reference(name)}
        return self.operator("call_tir", given, callee, segments=(len(given), 0))

    def as_kind(self, var: Var, info: StructInfo) -> Var:
        """`var`, made an object or taken out of one as far as `info` needs that."""
        wanted = with_kind_of(var.struct_info, info)
        if wanted == var.struct_info or self.types.write(wanted).id == self.value(var).type.id:
            return var
        return self.operator("dynamic_cast", [var], types=[wanted])

    def as_arguments(self, values: Sequence[Var], params: Sequence[StructInfo]) -> list[Var]:
        """A wrong count is left to the callee to report."""
        return [*map(self.as_kind, values, params), *values[len(params) :]]

    def invoke(
        self,
        closure: Var,
        args: Sequence[Var],
        result: StructInfo | None = None,
        pure: bool | None = None,
    ) -> Var:
        """What is not given follows from the closure's struct info, as far as that says."""
        info = closure.struct_info
        if isinstance(info, FuncStructInfo):
            result = result or result_of_call(info, (x.struct_info for x in args))
            pure = info.purity if pure is None else pure
        elif not isinstance(info, ObjectStructInfo):
            raise located_error(f"only a function can be called, not a {kind_of(info)}")
        return self.operator(
            "invoke",
            [closure, *args],
            {"pure": True} if pure else {},
            [result or ObjectStructInfo()],
            segments=(1, len(args), 0),
        )

    @contextmanager
    def step(self) -> Iterator[native.Position]:
        """If the body fails, the function is left as it was."""
        region, depth = self.region, len(self.regions)
        start, variables, symbols = self.mark()
        try:
            yield start
        except BaseException:
            while len(self.regions) > depth:
                self.leave()
            self._cast_symbols.difference_update(symbol for symbol, _ in region.symbols[symbols:])
            self._forget(region, variables, symbols)
            start.roll_back()
            raise

    def mark(self) -> Mark:
        return Mark(self.region.block.end(), len(self.region.variables), len(self.region.symbols))

    def wrap_in_composite(
        self,
        start: Mark,
        name: str,
        operands: Sequence[Var],
        options: dict[str, Any],
        results: Sequence[Var],
    ) -> list[Var]:
        """Makes a composite of the ops since `start`, and gives its results; none if it cannot."""
        given, yielded = (list(map(self.value, group)) for group in (operands, results))
        location = self.module.location(current_origin())
        wrapped = start.position.wrap(
            name, given, self.context.attribute(options), yielded, location
        )
        if wrapped:
            self._forget(self.region, start.variables, start.symbols)
        return list(map(self.wrap, wrapped))

    def _forget(self, region: Region, variables: int = 0, symbols: int = 0) -> None:
        for var in region.variables[variables:]:
            self._bindings.pop(var, None)
        self._symbols.difference_update(symbol for symbol, _ in region.symbols[symbols:])
        del region.variables[variables:], region.symbols[symbols:]

    def draft(self, kind: str, count: int = 1, carried: Sequence[Var] = ()) -> list[native.Block]:
        """The blocks of a `dataflow`, `composite`, `if` or `loop` that is yet to be made."""
        if self.region.kind in ("dataflow", "composite") and kind != "composite":
            place = "a dataflow region" if self.region.kind == "dataflow" else "a composite"
            raise located_error(f"'{kind}' cannot be in {place}")
        if len(self.regions) > MAX_NESTING:
            raise located_error(f"regions are nested deeper than the limit of {MAX_NESTING}")
        origin = current_origin()
        arguments = [
            (self.type_in_scope(var.struct_info), self.module.location(origin, var.name_hint))
            for var in carried
        ]
        return self.module.builder.draft(
            self.region.block, f"relax.{kind}", [arguments] * count, self.module.location(origin)
        )

    def enter(self, kind: str, block: native.Block, arguments: Sequence[Var] = ()) -> None:
        self.regions.append(Region(kind, block))
        for var, value in zip(arguments, block.arguments(), strict=True):
            self.bind(var, value)

    def leave(self) -> None:
        self._forget(self.regions.pop())

    def bind(self, var: Var, binding: _Binding) -> Var:
        self._bindings[var] = binding
        self.region.variables.append(var)
        return var

    def replace_values(self, old: Sequence[native.Value], new: Sequence[native.Value]) -> None:
        replacements = {id(value): other for value, other in zip(old, new, strict=True)}
        for var, binding in self._bindings.items():
            self._bindings[var] = replacements.get(id(binding), binding)

    def bind_symbol(self, symbol: prim_expr.Var, value: native.Value | None = None) -> None:
        self._symbols.add(symbol)
        self.region.symbols.append((symbol, value))

    def unbound_symbols(self, *sizes: Size | None) -> list[prim_expr.Var]:
        return [symbol for symbol in variables_in(*sizes) if symbol not in self._symbols]

    def require_bound(self, *sizes: Size | None) -> None:
        if self.late_parameters is None and (unbound := self.unbound_symbols(*sizes)):
            raise located_error(
                f"the symbol '{unbound[0].name}' is not bound here; a parameter of "
                f"'{self.name}' or a match_cast must give it a value"
            )

    def type_in_scope(self, info: StructInfo) -> native.Type:
        self.require_bound(*info.sizes())
        return self.types.write(info)

    def free_variable(self, var: Var) -> Var:
        """Called for a variable that is not in scope."""
        name = f"'{var.name_hint}'" if var.name_hint else "a value"
        if self.late_parameters is not None and "_emitted" not in vars(var):
            if var not in self.late_parameters:
                location = self.module.location(var.origin, var.name_hint)
                type_ = self.types.write(var.struct_info)
                self.late_parameters[var] = self.regions[0].block.add_argument(type_, location)
                self._symbols.update(variables_in(*var.struct_info.sizes()))
            self._bindings[var] = self.late_parameters[var]
            return var
        if isinstance(var, DataflowVar):
            problem = f"{name} is local to its dataflow region; make it an output with emit_output"
        else:
            problem = f"{name} is not a parameter of '{self.name}', nor a value in scope here"
        raise located_error(f"{problem}\n{var.origin}: note: it is defined here")

    def value(self, var: Var) -> native.Value:
        binding = self._bindings[self.evaluate(var)]
        return self.create("tuple", binding)[0] if isinstance(binding, tuple) else binding

    def new_var(self, info: StructInfo, name: str = "", origin: Origin | None = None) -> Var:
        var = object.__new__(DataflowVar if self.region.kind == "dataflow" else Var)
        vars(var).update(
            name_hint=name, _struct_info=info, origin=origin or current_origin(), _emitted=True
        )
        return var

    def wrap(self, value: native.Value) -> Var:
        return self.bind(self.new_var(self.types.read(value.type)), value)

    def group(self, items: Sequence[Var]) -> Var:
        """The items as a tuple, without an op."""
        info = TupleStructInfo(item.struct_info for item in items)
        return self.bind(self.new_var(info), tuple(items))

    def is_group(self, var: Var) -> bool:
        return isinstance(self._bindings[var], tuple)

    def alias(self, var: Var, name: str) -> Var:
        return self.bind(self.new_var(var.struct_info, name), self._bindings[var])

    def create(
        self,
        op: str,
        operands: Sequence[Var],
        attributes: dict[str, Any] | None = None,
        types: Sequence[native.Type] = (),
        **options: Any,
    ) -> list[native.Value]:
        values = [self.value(operand) for operand in operands]
        name = op if "." in op else f"relax.{op}"
        return self.module.create(
            self.region.block, name, current_origin(), values, attributes, types, **options
        )

    def operator(
        self,
        op: str,
        operands: Sequence[Var],
        attributes: dict[str, Any] | None = None,
        types: Sequence[StructInfo] = (),
        **options: Any,
    ) -> Var:
        """Makes one op. It gives a tuple unless the op has exactly one result."""
        written = [self.type_in_scope(info) for info in types]
        results = [self.wrap(v) for v in self.create(op, operands, attributes, written, **options)]
        return results[0] if len(results) == 1 else self.group(results)

    def item(self, var: Var, index: int) -> Var:
        info, binding = var.struct_info, self._bindings[var]
        if not isinstance(info, TupleStructInfo):
            raise located_error(f"only a tuple has items, not a {kind_of(info)}")
        if not -len(info.fields) <= index < len(info.fields):
            count = len(info.fields)
            raise located_error(f"index {index} is out of range for a tuple of {count} items")
        if isinstance(binding, tuple):
            return binding[index]
        return self.operator("tuple_item", [var], {"index": index % len(info.fields)})

    def items(self, var: Var) -> list[Var]:
        info = var.struct_info
        count = len(info.fields) if isinstance(info, TupleStructInfo) else 1
        return [self.item(var, index) for index in range(count)]

    def match_cast(
        self, var: Var, info: StructInfo, symbols: Sequence[prim_expr.Var] | None = None
    ) -> Var:
        """It binds `symbols`, which by default are those of `info` that have no value yet."""
        symbols = self.unbound_symbols(*info.sizes()) if symbols is None else symbols
        if (converted := self.as_kind(var, info)) is not var:
            var = converted
            if not symbols and self.value(var).type.refines(self.types.write(info)):
                return var
        # A function binds a name once, so a symbol that two branches bind gets a second name.
        for symbol in self._cast_symbols.intersection(symbols) - self._symbols:
            self.types.symbols._names.pop(symbol, None)
        dims = [self.context.dim_type(self.types.symbols.write(symbol)) for symbol in symbols]
        result, *values = self.create("match_cast", [var], types=[self.types.write(info), *dims])
        for symbol, value in zip(symbols, values, strict=True):
            self.bind_symbol(symbol, value)
        self._cast_symbols.update(symbols)
        return self.wrap(result)

    def conform(self, var: Var, info: StructInfo) -> Var:
        """`var`, after a run-time check if it does not provably have this struct info."""
        value = self.value(var)
        if value.type.refines(self.type_in_scope(info)):
            return var
        return self.match_cast(var, info)

    def with_known_sizes(self, var: Var) -> Var:
        """`var`, with a fresh symbol for each size of a ranked tensor or shape that is unknown."""
        info = var.struct_info
        if not isinstance(info, TensorStructInfo | ShapeStructInfo):
            return var
        if all(size is not None for size in info.sizes()):
            return var
        sizes = [prim_expr.Var("d") if size is None else size for size in info.sizes()]
        if isinstance(info, ShapeStructInfo):
            return self.match_cast(var, ShapeStructInfo(sizes))
        return self.match_cast(var, TensorStructInfo(sizes, info.dtype))

    def annotate(self, var: Var, device: VDevice, start: native.Position) -> Var:
        """Says that a tensor is on a device: in its own type if it was made since `start`."""
        info = var.struct_info
        if not isinstance(info, BufferStructInfo):
            info = tensor_info(var, "vdevice")
        attribute = self.types.device(device)
        if info.vdevice is None and start.place_newest(self.value(var), attribute):
            return self.wrap(self.value(var))
        return self.match_cast(var, TensorStructInfo(info.shape, info.dtype, device, info.ndim))

    def known_elements(self, var: Var) -> list[Size] | None:
        """The elements of a small integer tensor, if they follow from shapes and constants."""
        elements = native.known_elements(self.value(var))
        if elements is None:
            return None
        sizes = [size for size in map(self.types.symbols.read, elements) if size is not None]
        return sizes if len(sizes) == len(elements) and not self.unbound_symbols(*sizes) else None

    def check(self, lhs: Size, rhs: Size, message: str, *, at_most: bool = False) -> None:
        """Fails the call at run time unless `lhs == rhs`, or `lhs <= rhs`."""
        left, right = self.types.dims([lhs, rhs])
        holds = native.decide(left, at_most, right)
        if holds is False:
            raise located_error(message)
        if holds is None:
            attributes = {"lhs": left, "rhs": right, "text": [message], "values": []}
            self.create("sym.check", [], attributes | ({"at_most": True} if at_most else {}))
