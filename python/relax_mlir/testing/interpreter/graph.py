"""Relax functions. A tensor is an array that nothing writes, and a buffer one that kernels do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from _relax_mlir import native

from ...errors import Error
from ...ir.module import IRModule, as_module
from ...ir.view import Block, Operation, walk
from ...runtime import foreign
from . import operators
from .kernels import Kernels, check
from .scope import NotInterpretableError, Scope, allocate, dtype_of, view


def interpret(mod: IRModule, /, *args: Any, function: str = "main") -> Any:
    """Calls a function or a kernel of `mod` without compiling it. Kernels run slowly.

    It also checks that every value has its declared type. An external kernel is modelled by the
    Python function that is registered under its symbol, which is given the parameters.
    """
    if as_module(mod)._contents.is_lowered:
        raise NotInterpretableError("a module in the LLVM dialect is only compiled")
    interpreter = _Interpreter(mod)
    callee = interpreter.kernels.functions[mod[function].name]
    types = interpreter.kernels.parameter_types(callee)
    if len(args) != len(types):
        raise Error(f"'{function}' takes {len(types)} arguments, but was given {len(args)}")
    try:
        with np.errstate(all="ignore"):
            return _exported(interpreter.call(callee, list(map(_imported, args, types))))
    except RecursionError:
        raise Error("the calls are nested too deeply to interpret") from None


def _imported(value: Any, type_: native.Type) -> Any:
    kind, items, *_ = *type_.describe(), None
    if kind in ("object", "func"):
        return value
    if kind == "tuple":
        return tuple(map(_imported, value if items else (), items))
    if kind == "shape":
        return tuple(map(int, value))
    if kind in ("scalar", "dim"):
        return np.array(value, dtype_of(type_)).item()
    return np.asarray(value) if kind == "buffer" else np.array(value, order="C")


def _exported(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_exported, value))
    return value.copy() if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class _Closure:
    function: Operation
    captures: Sequence[Any]


def _truth(condition: Any) -> bool:
    if np.size(condition) != 1:
        raise Error(f"a condition must have one element, not {np.size(condition)}")
    return bool(np.reshape(condition, ()))


class _Interpreter:
    def __init__(self, mod: IRModule) -> None:
        self._weights = mod.params
        self.kernels = Kernels(mod)
        for op in walk(self.kernels.functions.values()):
            if any(native.type_text(value.type).startswith("vector") for value in op.results):
                raise NotInterpretableError("a kernel with vectors is below TIR, and only compiled")

    def call(self, function: Operation, arguments: Sequence[Any]) -> Any:
        if function.name == "tir.prim_func":
            return self.kernels.call(function, arguments)
        scope = Scope()
        scope.match(self.kernels.parameter_types(function), arguments)
        return self._run(function.blocks[0], arguments, scope)[0]

    def _run(self, block: Block, arguments: Sequence[Any], scope: Scope) -> list[Any]:
        scope.bind(block.arguments, arguments)
        for op in block.operations[:-1]:
            operands = [scope.values[operand] for operand in op.operands]
            # Symbols are known by name, so the operands that carry them are not needed.
            if segments := op.decoded.get("operandSegmentSizes"):
                operands = operands[: len(operands) - segments[-1]]
            results = self._evaluate(op, operands, scope)
            scope.bind(op.results, results)
            try:
                scope.match([value.type for value in op.results], results)
            except Error as error:
                raise Error(
                    f"{op.origin}: '{op.name}' has a value of another type: {error}"
                ) from None
        return [scope.values[operand] for operand in block.operations[-1].operands]

    def _evaluate(self, op: Operation, operands: list[Any], scope: Scope) -> Sequence[Any]:
        attributes = op.decoded
        match op.name.removeprefix("relax."):
            case "dataflow" | "composite":
                return self._run(op.blocks[0], [], scope)
            case "if":
                return self._run(op.blocks[not _truth(operands[0])], [], scope)
            case "loop":
                while _truth(operands[0]):
                    operands = self._run(op.blocks[0], operands[1:], scope)
                return operands[1:]
            case "match_cast":
                symbols = [
                    value.type.describe()[1][0].describe_expr()[2] for value in op.results[1:]
                ]
                for symbol in symbols:
                    scope.sizes.pop(symbol, None)
                scope.match([op.results[0].type], operands[:1])
                return [operands[0], *(scope.sizes[symbol] for symbol in symbols)]
            case "call_tir" | "call_tir_inplace":
                return self._call_tir(op, operands, scope)
            case "call_dps_packed":
                results = [
                    allocate(scope.shape(r.type), dtype_of(r.type), True) for r in op.results
                ]
                self._call_packed(attributes["name"], [*_exported(tuple(operands)), *results])
                return results
            case "tir.call":
                self.kernels.call(self.kernels.functions[attributes["callee"]], operands)
            case "print":
                foreign.print_line(attributes["format"], _exported(tuple(operands)))
            case "assert_op":
                if not _truth(operands[0]):
                    raise foreign.failed_assertion(attributes["format"], tuple(operands[1:]))
            case "sym.check":
                check(op, scope)
            case name:
                return [self._value(name, op, operands, scope)]
        return []

    def _value(self, name: str, op: Operation, operands: list[Any], scope: Scope) -> Any:
        attributes, type_ = op.decoded, op.results[0].type
        match name:
            case "call":
                return self.call(self.kernels.functions[attributes["callee"]], operands)
            case "call_packed":
                if "pure" not in attributes:
                    effect = foreign.Effect("call", attributes["name"], _exported(tuple(operands)))
                    foreign.announce(effect)
                arguments = [
                    x if value.type.describe()[0] == "buffer" else _exported(x)
                    for x, value in zip(operands, op.operands, strict=False)
                ]
                return _imported(self._call_packed(attributes["name"], arguments), type_)
            case "closure":
                return _Closure(self.kernels.functions[attributes["callee"]], operands)
            case "invoke":
                closure, *arguments = operands
                if not isinstance(closure, _Closure):
                    raise Error("invoke: this is no closure")
                return self.call(closure.function, [*arguments, *closure.captures])
            case "dynamic_cast":
                return operands[0]
            case "item":
                return operands[0].item()
            case "constant":
                return np.array(attributes["value"], order="C")
            case "weight":
                return self._weights[attributes["name"]]
            case "scalar":
                return _imported(attributes["value"], type_)
            case "shape":
                return scope.shape(type_)
            case "sym.value":
                return scope.shape(type_)[0]
            case "shape_of":
                return operands[0].shape
            case "tensor_to_shape":
                return tuple(operands[0].tolist())
            case "reshape":
                try:
                    return operands[0].reshape(operands[1])
                except ValueError as error:
                    raise Error(f"reshape: {error}") from None
            case "tuple":
                return tuple(operands)
            case "tuple_item":
                return operands[0][attributes["index"]]
            case "to_tensor" | "to_buffer" | "to_vdevice" | "hint_on_device":
                return operands[0].copy()
            case "tir.alloc":
                return allocate(scope.shape(type_), dtype_of(type_), "zeroed" in attributes)
            case "tir.view":
                return view(operands[0], 0, scope.shape(type_))
            case _ if name in operators.OPERATORS:
                own = {
                    key: dtype_of(value) if isinstance(value, native.Type) else value
                    for key, value in attributes.items()
                    if "." not in key
                }
                return operators.apply(name, operands, own, dtype_of(type_))
        raise NotInterpretableError(f"the interpreter does not know '{op.name}'")

    @staticmethod
    def _call_packed(name: str, arguments: list[Any]) -> Any:
        function = foreign.get_global_func(name)
        if function is None or foreign.is_c_function(function):
            raise NotInterpretableError(f"'{name}' is a C function")
        return function(*arguments)

    def _call_tir(self, op: Operation, operands: list[Any], scope: Scope) -> list[Any]:
        kernel = self.kernels.functions[op.decoded["callee"]]
        types, modes = self.kernels.parameter_types(kernel), kernel.decoded["access"]
        inplace, supply = op.decoded.get("inplace", ()), iter(operands)
        arguments = {
            i: next(supply).copy() if i in inplace else next(supply)
            for i, mode in enumerate(modes)
            if mode == "read" or i in inplace
        }
        written = [i for i, mode in enumerate(modes) if mode != "read"]

        # The operands decide what they can, and the declared results the rest.
        inner = Scope()
        inner.match([types[i] for i in arguments], list(arguments.values()))
        for i, result in zip(written, op.results, strict=True):
            pairs = zip(types[i].describe()[1], result.type.describe()[1] or (), strict=False)
            known = [(a, b) for a, b in pairs if b.describe_expr()[0] != "unknown"]
            inner.solve([(formal, scope.size(actual)) for formal, actual in known])
        for i in written:
            if i not in arguments:
                arguments[i] = allocate(inner.shape(types[i]), dtype_of(types[i]), True)
        self.kernels.call(kernel, [arguments[i] for i in range(len(types))])
        return [arguments[i] for i in written]
