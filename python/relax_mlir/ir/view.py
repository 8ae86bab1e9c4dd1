"""Every op of a module, as a tree of plain values that cannot change the module."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from _relax_mlir import native

from .contents import Contents


@dataclass(frozen=True, eq=False, slots=True)
class Value:
    type: native.Type
    #: What the user called it, if anything.
    name: str


@dataclass(frozen=True, eq=False, slots=True)
class Block:
    arguments: tuple[Value, ...]
    #: The terminator is the last.
    operations: tuple[Operation, ...]


@dataclass(frozen=True, eq=False)
class Operation:
    name: str
    operands: tuple[Value, ...]
    results: tuple[Value, ...]
    attributes: dict[str, native.Attribute]
    #: One for each region that is not empty.
    blocks: tuple[Block, ...]
    #: `model.py:14:9`, or nothing.
    origin: str
    #: Keeps the handles on types and attributes valid.
    contents: Contents

    @cached_property
    def decoded(self) -> dict[str, Any]:
        """The attributes as Python values. Types, sizes and devices stay handles."""
        return {key: native.decode(attribute) for key, attribute in self.attributes.items()}


def operations(contents: Contents) -> tuple[Operation, ...]:
    """The module's functions and kernels. The module must be above the LLVM dialect."""
    values: dict[int, Value] = {}

    def define(described: list[Any]) -> tuple[Value, ...]:
        return tuple(values.setdefault(key, Value(type_, name)) for key, type_, name in described)

    def read(described: list[Any]) -> tuple[Operation, ...]:
        return tuple(
            Operation(
                name,
                tuple(values[key] for key in operands),
                define(results),
                attributes,
                tuple(Block(define(arguments), read(ops)) for arguments, ops in blocks),
                origin,
                contents,
            )
            for name, operands, results, attributes, blocks, origin in described
        )

    return read(native.operations(contents.module))


def walk(ops: Iterable[Operation]) -> Iterator[Operation]:
    """Each op, and then those inside it."""
    for op in ops:
        yield op
        for block in op.blocks:
            yield from walk(block.operations)
