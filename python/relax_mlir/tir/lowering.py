"""From a kernel's description to a `tir.prim_func`."""

from __future__ import annotations

from collections.abc import Iterable

from _relax_mlir import native

from ..ir.arguments import unique_names
from ..ir.function import PrimFunc, functions_of
from ..ir.origin import located_error
from ..ir.prim_expr import PrimExpr, Var, variables_in
from ..ir.struct_info import BufferStructInfo, PrimStructInfo, StructInfo
from ..ir.types import Types
from ..ir.writer import ModuleWriter
from . import statements as s
from .arithmetic import INDEX, Scalar
from .expressions import Evaluator
from .statements import Array, Kernel, Parameter


def make_prim_func(name: str, kernel: Kernel) -> PrimFunc:
    """A public kernel in a module of its own."""
    module = ModuleWriter()
    lower_kernel(module, name, kernel)
    module.builder.set_private(name, False)
    function = functions_of(module.snapshot())[name]
    assert isinstance(function, PrimFunc)
    return function


def lower_kernel(
    module: ModuleWriter, name: str, kernel: Kernel, solved_from: int | None = None
) -> list[Var]:
    """Adds a private kernel. It returns the symbols that became parameters after the declared ones.

    Those are the symbols that the first `solved_from` parameters (by default all) do not determine.
    """
    types = module.new_types()
    infos = [_struct_info(parameter) for parameter in kernel.parameters]
    written = [types.write(info) for info in infos]
    given = set(variables_in(*(size for info in infos[:solved_from] for size in info.sizes())))
    given -= {types.symbols.read(x) for x in native.undetermined_symbols(written[:solved_from])}

    body = module.builder.begin_kernel(
        name, _specs(module, types, kernel.parameters), module.location(kernel.origin)
    )
    try:
        lowering = _Lowering(module, types, body, kernel)
        lowering.lower(kernel.body)
        # Only now is it known which symbols the body names.
        extra = [symbol for symbol in types.symbols.by_name.values() if symbol not in given]
        parameters = [*kernel.parameters, *(Parameter(var, is_symbol=True) for var in extra)]
        specs = _specs(module, types, parameters)
        for _, type_, _, location in specs[len(kernel.parameters) :]:
            body.add_argument(type_, location)
        module.builder.set_parameters(body, specs, body.arguments())
        undeclared = [isinstance(p.value, Array) and p.access is None for p in parameters]
        module.builder.finish_kernel(body, undeclared)
    except BaseException:
        module.builder.erase(name)
        raise
    module.symbols[name] = types.symbols.by_name
    return extra


def _struct_info(parameter: Parameter) -> StructInfo:
    value = parameter.value
    if isinstance(value, Array):
        return BufferStructInfo(value.shape, value.dtype)
    return PrimStructInfo(value=value) if parameter.is_symbol else PrimStructInfo(value.dtype)


def _specs(module: ModuleWriter, types: Types, params: list[Parameter]) -> list[native.Parameter]:
    hints = [p.value.name if isinstance(p.value, Array) else str(p.value) for p in params]
    return [
        (
            name,
            types.write(_struct_info(p)),
            p.access or ("inout" if isinstance(p.value, Array) else "read"),
            module.location(p.value.origin, name),
        )
        for name, p in zip(unique_names(hints), params, strict=True)
    ]


class _Lowering(Evaluator):
    def __init__(self, module: ModuleWriter, types: Types, body: native.Block, kernel: Kernel):
        super().__init__(module, types, body, kernel.origin)
        self._callees: dict[PrimFunc, str] = {}
        for parameter, argument in zip(kernel.parameters, body.arguments(), strict=True):
            value = parameter.value
            if isinstance(value, Array):
                self.bound[id(value)] = argument
            elif not parameter.is_symbol:
                scalar = Scalar(argument, value.dtype)
                if value.dtype.startswith("uint"):
                    scalar = self.arithmetic.op("tir.signless", [scalar], value.dtype)
                self.bound[id(value)] = scalar

    def lower(self, body: Iterable[s.Statement]) -> None:
        for statement in body:
            # What was loaded for an earlier statement may have been overwritten since.
            self.computed = type(self.computed)()
            self._lower(statement)

    def _lower(self, statement: s.Statement) -> None:
        origin = statement.origin
        match statement:
            case s.Store():
                self._store([statement])
            case s.StoreAll(stores):
                self._store(stores)
            case s.Let(variable, value):
                self.bound[id(variable)] = self.evaluate(value)
            case s.Alloc(array, zeroed):
                self._define(array, "tir.alloc", [], {"zeroed": True} if zeroed else {})
            case s.View(array, source, offset):
                start = [] if offset is None else [self.value(offset, INDEX).value]
                operands = [self.buffer(source, origin), *start]
                self._define(array, "tir.view", operands, {}, (1, len(start), 0))
            case s.Block(indices, extents, body):
                block = self._loop_body("tir.block", statement, indices, body)
                attributes = {"extents": self.types.dims(extents)}
                self.create("tir.block", origin, [], attributes, drafted=block)
            case s.For(index, extent, parallel, body):
                count = self.value(extent, INDEX).value
                block = self._loop_body("tir.for", statement, [index], body)
                flags = {"parallel": True} if parallel else {}
                self.create("tir.for", origin, [count], flags, drafted=block)
            case s.Branch():
                self._if(statement)
            case s.Assert(condition, message):
                holds = self.value(condition, "bool").value
                self.create("tir.assert", origin, [holds], {"text": [message]})
            case s.Call():
                self._call(statement)

    def _store(self, stores: Iterable[s.Store]) -> None:
        values = [(store, self.value(store.value, store.array.dtype).value) for store in stores]
        for store, value in values:
            indices = [self.value(index, INDEX).value for index in store.indices]
            operands = [value, self.buffer(store.array, store.origin), *indices]
            self.create("tir.store", store.origin, operands, segments=(1, 1, len(indices), 0))

    def _define(
        self,
        array: Array,
        op: str,
        operands: list[native.Value],
        attributes: dict[str, bool],
        segments: tuple[int, ...] = (),
    ) -> None:
        type_, start = (
            self.types.write(BufferStructInfo(array.shape, array.dtype)),
            self.block.end(),
        )
        [value] = self.create(op, array.origin, operands, attributes, [type_], segments=segments)
        start.name_newest(array.name or "buffer")
        self.bound[id(array)] = value

    def _loop_body(
        self, op: str, loop: s.Statement, indices: Iterable[PrimExpr], body: list[s.Statement]
    ) -> native.Block:
        [block] = self.draft(op, loop.origin, [(index.value, INDEX) for index in indices])
        with self.inside(block):
            for index, argument in zip(indices, block.arguments(), strict=True):
                self.bound[id(index)] = Scalar(argument, INDEX)
            self.lower(body)
            self.create("tir.yield", loop.origin)
        return block

    def _if(self, branch: s.Branch) -> None:
        condition = self.value(branch.condition, "bool").value
        blocks = self.draft("scf.if", branch.origin, count=2)
        for block, body in zip(blocks, (branch.body, branch.otherwise), strict=True):
            with self.inside(block):
                self.lower(body)
                self.create("scf.yield", branch.origin)
        self.create("scf.if", branch.origin, [condition], drafted=blocks[0])

    def _call(self, call: s.Call) -> None:
        kernel, context = call.kernel, self.module.context
        if kernel not in self._callees:
            self._callees[kernel] = self.module.add_kernel(kernel, kernel.name)
        operands = [self._argument(argument, call) for argument in call.arguments]
        attributes = {
            "callee": context.reference(self._callees[kernel]),
            "access": context.access(kernel.struct_info.access),
        }
        self.create("tir.call", call.origin, operands, attributes)

    def _argument(self, argument: Array | PrimExpr, call: s.Call) -> native.Value:
        if isinstance(argument, Array):
            return self.buffer(argument, call.origin)
        evaluated = self.evaluate(argument)
        if isinstance(evaluated, native.Attribute):
            type_ = self.module.context.dim_type(evaluated)
            return self.create("sym.value", call.origin, types=[type_])[0]
        if argument.dtype.startswith("uint"):
            message = "a kernel cannot pass an unsigned scalar to another; use a signed one"
            raise located_error(message, call.origin)
        return self.realize(evaluated, argument.dtype).value
