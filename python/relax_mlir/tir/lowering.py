"""From a kernel's description to a `tir.prim_func`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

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
from .expressions import Evaluator, UnsignedParameter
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
        function = body.owner
        for key, value in kernel.attributes.items():
            function.set_attribute(key, value)
        if kernel.is_external:
            function.drop_body()
        else:
            module.builder.finish_kernel(body, undeclared)
    except BaseException:
        module.builder.erase(name)
        raise
    module.symbols[name] = types.symbols.by_name
    return extra


def _buffer_info(array: Array) -> BufferStructInfo:
    return BufferStructInfo(array.shape, array.dtype, vdevice=array.vdevice)


def _struct_info(parameter: Parameter) -> StructInfo:
    value = parameter.value
    if isinstance(value, Array):
        return _buffer_info(value)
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
                kind = UnsignedParameter if value.dtype.startswith("uint") else Scalar
                self.bound[id(value)] = kind(argument, value.dtype)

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
            case s.Block(indices, extents, _, name):
                before, box = self.block.end(), {"extents": self.types.dims(extents)}
                self._loop("tir.block", statement, indices, [], box, s.Carried())
                if name:
                    before.name_newest(name)
            case s.Reduce(indices, extents, _, carried):
                box = {"extents": self.types.dims(extents)}
                self._loop("tir.reduce", statement, indices, [], box, carried)
            case s.For(index, extent, parallel, _, carried):
                count, flags = (
                    self.value(extent, INDEX).value,
                    {"parallel": True} if parallel else {},
                )
                self._loop("tir.for", statement, (index,), [count], flags, carried)
            case s.While():
                self._while(statement)
            case s.Branch():
                self._if(statement)
            case s.Assert(condition, message):
                holds = self.value(condition, "bool").value
                self.create("tir.assert", origin, [holds], {"text": [message]})
            case s.Call():
                self._call(statement)
            case s.Operation():
                self._operation(statement)

    def _store(self, stores: Iterable[s.Store]) -> None:
        values = [(store, self.value(store.value, store.array.dtype).value) for store in stores]
        for store, value in values:
            indices = [self.value(index, INDEX).value for index in store.indices]
            operands = [value, self.buffer(store.array, store.origin), *indices]
            before = self.block.end()
            self.create("tir.store", store.origin, operands, segments=(1, 1, len(indices), 0))
            if store.name:
                before.name_newest(store.name)

    def _define(
        self,
        array: Array,
        op: str,
        operands: list[native.Value],
        attributes: dict[str, bool],
        segments: tuple[int, ...] = (),
    ) -> None:
        type_, start = self.types.write(_buffer_info(array)), self.block.end()
        [value] = self.create(op, array.origin, operands, attributes, [type_], segments=segments)
        start.name_newest(array.name or "buffer")
        self.bound[id(array)] = value

    def _loop(
        self,
        op: str,
        loop: s.Block | s.Reduce | s.For,
        indices: tuple[PrimExpr, ...],
        operands: list[native.Value],
        attributes: dict[str, Any],
        carried: s.Carried,
    ) -> None:
        inits = [self.natural(init) for init in carried.inits]
        dtypes = [init.dtype for init in inits]
        variables, kinds = (*indices, *carried.variables), [INDEX] * len(indices) + dtypes
        names = [variable.value for variable in variables]
        merges = [each for each in loop.body if isinstance(each, s.Merge)]
        states = [("acc", dtype) for dtype in dtypes * 2]
        block, *regions = self.draft(
            op, loop.origin, list(zip(names, kinds, strict=True)), *[states] * len(merges)
        )
        with self.inside(block):
            self._bind(variables, block.arguments(), kinds)
            self.lower(each for each in loop.body if each not in merges)
            self._yield("tir.yield", loop, carried.updates, dtypes)
        for merge, region in zip(merges, regions, strict=True):
            with self.merging(region):
                self._bind(merge.variables, region.arguments(), dtypes * 2)
                self.lower(merge.body)
                self._yield("tir.yield", merge, merge.updates, dtypes)
        operands = [*operands, *(init.value for init in inits)]
        types, attributes = [init.value.type for init in inits], loop.attributes | attributes
        results = self.create(op, loop.origin, operands, attributes, types, drafted=block)
        self._bind(carried.results, results, dtypes)

    def _while(self, loop: s.While) -> None:
        carried, inits = loop.carried, [self.natural(init) for init in loop.carried.inits]
        dtypes, values = [init.dtype for init in inits], [init.value for init in inits]
        test, body = self.draft("scf.while", loop.origin, *[[("acc", x) for x in dtypes]] * 2)
        with self.inside(test, rebinds=True):
            self._bind(carried.variables, test.arguments(), dtypes)
            self.lower(loop.test)
            tested = loop.condition, *carried.variables
            self._yield("scf.condition", loop, tested, ["bool", *dtypes])
        with self.inside(body, rebinds=True):
            self._bind(carried.variables, body.arguments(), dtypes)
            self.lower(loop.body)
            self._yield("scf.yield", loop, carried.updates, dtypes)
        types = [value.type for value in values]
        results = self.create("scf.while", loop.origin, values, {}, types, drafted=test)
        self._bind(carried.results, results, dtypes)

    def _bind(
        self, variables: Iterable[PrimExpr], values: list[native.Value], dtypes: Iterable[str]
    ) -> None:
        for variable, value, dtype in zip(variables, values, dtypes, strict=True):
            self.bound[id(variable)] = Scalar(value, dtype)

    def _yield(
        self, op: str, owner: s.Statement, values: Iterable[PrimExpr], dtypes: list[str] | None
    ) -> list[str]:
        """Ends a region with values of these dtypes, or else of their own, which it returns."""
        self.computed = type(self.computed)()
        scalars = list(
            map(self.natural, values) if dtypes is None else map(self.value, values, dtypes)
        )
        self.create(op, owner.origin, [scalar.value for scalar in scalars])
        return [scalar.dtype for scalar in scalars]

    def _if(self, branch: s.Branch) -> None:
        condition = self.value(branch.condition, "bool").value
        blocks = self.draft("scf.if", branch.origin, (), ())
        dtypes: Any = None
        bodies = branch.body, branch.otherwise
        for block, body, values in zip(blocks, bodies, branch.yields, strict=True):
            with self.inside(block):
                self.lower(body)
                dtypes = self._yield("scf.yield", branch, values, dtypes)
        types = [self.arithmetic.type_of(dtype) for dtype in dtypes]
        results = self.create("scf.if", branch.origin, [condition], {}, types, drafted=blocks[0])
        self._bind(branch.results, results, dtypes)

    def _call(self, call: s.Call) -> None:
        kernel, context = call.kernel, self.module.context
        if isinstance(kernel, str):
            name, access = kernel, self.module.signature(kernel)[1].access
        else:
            if kernel not in self._callees:
                self._callees[kernel] = self.module.add_kernel(kernel, kernel.name)
            name, access = self._callees[kernel], kernel.struct_info.access
        arguments = (
            PrimExpr("as_dim", "int64", (x,)) if isinstance(x, PrimExpr) and x.is_size else x
            for x in call.arguments
        )
        operands = [self._operand(argument, call, keeps_sign=True) for argument in arguments]
        attributes = {"callee": context.reference(name), "access": context.access(access)}
        self.create("tir.call", call.origin, operands, attributes)

    def _operand(
        self, operand: Array | PrimExpr, user: s.Statement, *, keeps_sign: bool
    ) -> native.Value:
        if isinstance(operand, Array):
            return self.buffer(operand, user.origin)
        if operand.op == "as_dim":
            type_ = self.module.context.dim_type(self.types.symbols.write(operand.operands[0]))
            return self.create("sym.value", user.origin, types=[type_])[0]
        if keeps_sign and isinstance(parameter := self.bound.get(id(operand)), UnsignedParameter):
            return parameter.value
        if isinstance(user, s.Operation):
            return self.natural(operand).value
        if operand.dtype.startswith("uint"):
            message = "a kernel can pass an unsigned scalar only as it got it; use a signed one"
            raise located_error(message, user.origin)
        return self.value(operand, operand.dtype).value

    def _operation(self, op: s.Operation) -> None:
        keeps_sign = op.name in ("tir.call", "tir.signless")
        operands = [self._operand(operand, op, keeps_sign=keeps_sign) for operand in op.operands]
        types = [
            self.types.write(_buffer_info(result))
            if isinstance(result, Array)
            else self.arithmetic.type_of(dtype)
            for result, dtype in op.results
        ]
        values = self.create(
            op.name, op.origin, operands, op.attributes, types, segments=op.segments
        )
        for (result, dtype), value in zip(op.results, values, strict=True):
            self.bound[id(result)] = value if isinstance(result, Array) else Scalar(value, dtype)
