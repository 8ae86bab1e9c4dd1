"""Kernels, one element at a time."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from _relax_mlir import native

from ...errors import Error
from ...ir.module import IRModule
from ...ir.view import Block, Operation, operations
from ...runtime.foreign import get_global_func
from .scalars import normalizer, scalar_dtype, scalar_function, to_element
from .scope import NotInterpretableError, Scope, allocate, dtype_of, view


def check(op: Operation, scope: Scope) -> None:
    """A `sym.check`."""
    lhs, rhs = scope.size(op.decoded["lhs"]), scope.size(op.decoded["rhs"])
    if not (lhs <= rhs if "at_most" in op.decoded else lhs == rhs):
        raise _failure(op, [scope.size(value) for value in op.decoded["values"]])


def _failure(op: Operation, values: Sequence[int]) -> Error:
    pieces = itertools.zip_longest(op.decoded["text"], values, fillvalue="")
    return Error("".join(f"{text}{value}" for text, value in pieces))


def _in_range(buffer: Any, indices: Sequence[int]) -> tuple[int, ...]:
    if not all(0 <= index < size for index, size in zip(indices, buffer.shape, strict=True)):
        raise Error(f"the index {list(indices)} is out of range for {list(buffer.shape)}")
    return tuple(indices)


class Kernels:
    def __init__(self, mod: IRModule) -> None:
        self._mod = mod
        self.functions = {op.decoded["sym_name"]: op for op in operations(mod._contents)}
        self._arithmetic: dict[Operation, Callable[..., Any]] = {}

    def parameter_types(self, function: Operation) -> list[native.Type]:
        return list(self._mod[function.decoded["sym_name"]]._type.describe()[1])

    def call(self, kernel: Operation, arguments: Sequence[Any]) -> None:
        scope = Scope()
        scope.match(self.parameter_types(kernel), arguments)
        if kernel.blocks:
            numbers = [
                x if isinstance(x, np.ndarray) else normalizer(scalar_dtype(formal.type))(x)
                for x, formal in zip(arguments, kernel.blocks[0].arguments, strict=True)
            ]
            self._run(kernel.blocks[0], numbers, scope)
            return
        symbol = kernel.decoded.get("tir.symbol", kernel.decoded["sym_name"])
        if not (model := get_global_func(symbol, allow_missing=True)):
            raise NotInterpretableError(f"no Python function is registered for '{symbol}'")
        if kernel.decoded.get("tir.returns") == "value":
            arguments[-1][()] = model(*arguments[:-1])
        else:
            model(*arguments)

    def _run(self, block: Block, arguments: Sequence[Any], scope: Scope) -> Sequence[Any]:
        values = scope.values
        scope.bind(block.arguments, arguments)
        for op in block.operations[:-1]:
            operands = [values[operand] for operand in op.operands]
            if op in self._arithmetic:
                values[op.results[0]] = self._arithmetic[op](*operands)
            else:
                scope.bind(op.results, self._evaluate(op, operands, scope))
        return [values[operand] for operand in block.operations[-1].operands]

    def _repeat(
        self, op: Operation, extents: Sequence[int], carried: Sequence[Any], scope: Scope
    ) -> Sequence[Any]:
        points: Any = itertools.product(*map(range, extents))
        # Backwards where any order is allowed, so that depending on one shows.
        if op.name == "tir.block" or "parallel" in op.decoded:
            points = reversed(list(points))
        for point in points:
            carried = self._run(op.blocks[0], [*point, *carried], scope)
        return carried

    def _evaluate(self, op: Operation, operands: list[Any], scope: Scope) -> Sequence[Any]:
        match op.name:
            case "tir.load":
                buffer, *indices = operands
                return [normalizer(buffer.dtype)(buffer[_in_range(buffer, indices)])]
            case "tir.store":
                value, buffer, *indices = operands
                buffer[_in_range(buffer, indices)] = to_element(value, buffer.dtype)
            case "tir.block" | "tir.reduce":
                return self._repeat(
                    op, list(map(scope.size, op.decoded["extents"])), operands, scope
                )
            case "tir.for":
                return self._repeat(op, operands[:1], operands[1:], scope)
            case "scf.if":
                taken = op.blocks[:1] if operands[0] else op.blocks[1:]
                return self._run(taken[0], [], scope) if taken else []
            case "scf.while":
                while (tested := self._run(op.blocks[0], operands, scope))[0]:
                    operands = list(self._run(op.blocks[1], tested[1:], scope))
                return tested[1:]
            case "tir.dim":
                return [scope.size(op.decoded["expr"])]
            case "sym.value":
                return scope.shape(op.results[0].type)
            case "sym.check":
                check(op, scope)
            case "tir.signless":
                return operands
            case "tir.alloc":
                type_ = op.results[0].type
                return [allocate(scope.shape(type_), dtype_of(type_), "zeroed" in op.decoded)]
            case "tir.view":
                offset = operands[1] if op.decoded["operandSegmentSizes"][1] else 0
                return [view(operands[0], offset, scope.shape(op.results[0].type))]
            case "tir.assert":
                if not operands[0]:
                    raise _failure(op, operands[1:])
            case "tir.call":
                self.call(self.functions[op.decoded["callee"]], operands)
            case "tir.prefetch":
                pass
            case _:
                self._arithmetic[op] = scalar_function(op)
                return [self._arithmetic[op](*operands)]
        return []
