"""Shapes of results, which come from the rules of the Relax operators."""

from collections.abc import Sequence
from typing import Any

from _relax_mlir import native

from ..ir.canonical import scratch_context
from ..ir.contents import Contents
from ..ir.origin import current_origin
from ..ir.prim_expr import Size
from ..ir.struct_info import ShapeStructInfo, TensorStructInfo, TupleStructInfo
from ..ir.writer import ModuleWriter


def shape_from(
    op: str, *shapes: Sequence[Size], to: Sequence[Size] | None = None, **attributes: Any
) -> list[Size]:
    """What the operator gives for tensors of these shapes. `to` is an operand that is a shape.

    It is an error if they cannot fit. What depends on symbols is left to bounds checks.
    """
    context, origin = scratch_context(), current_origin()
    writer = ModuleWriter(Contents(context, native.empty_module(context), {}))
    types, at = writer.new_types(), writer.location(origin)
    infos = [*map(TensorStructInfo, shapes), *([] if to is None else [ShapeStructInfo(to)])]
    params = [(f"x{k}", types.write(info), "read", at) for k, info in enumerate(infos)]
    body = writer.builder.begin_function(op, params, types.write(TupleStructInfo([])), False, at)
    given = {key: value for key, value in attributes.items() if value is not None}
    [result] = writer.create(body, f"relax.{op}", origin, body.arguments(), given)
    return list(types.read(result.type).sizes())  # type: ignore[arg-type]
