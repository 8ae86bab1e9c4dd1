"""Optional attributes, strewn over a module's functions and loops."""

import random
from typing import Any

from mlir import ir

from ...ir.module import IRModule
from ...transform import EditableModule

FUNCTIONS_AND_LOOPS = (
    "relax.func",
    "relax.loop",
    "tir.prim_func",
    "tir.for",
    "tir.block",
    "tir.reduce",
)
_VALUES = ('"text"', "7", "0x7FC00000 : f32", '[1, {key = "\\C3\\BC\\00"}]', "unit")
_HINTS = ("meta_schedule.parallel", "meta_schedule.vectorize", "meta_schedule.unroll_explicit")


def _prefetch_before(load: Any) -> None:
    offsets = [index for index in load.operands if ir.IndexType.isinstance(index.type)]
    for offset in offsets[:1]:
        locality = {"locality": ir.Attribute.parse("3 : i32")}
        where = {"loc": load.location, "ip": ir.InsertionPoint(load)}
        ir.Operation.create("tir.prefetch", [], [load.operands[0], offset], locality, **where)


def with_attributes(mod: IRModule, choose: random.Random) -> IRModule:
    """Adds attributes that no pass knows, hints and prefetches."""
    # Through its text, which gives each loop a place of its own.
    mod = IRModule.parse(str(mod), mod.params).with_external_code(*mod.external_code)
    copy = EditableModule(mod.with_attr("note", {"by": "the generator", "sizes": [1, -0.0]}))
    pending: list[Any] = [copy.operation]
    with copy.operation.context:
        while pending:
            op = pending.pop()
            pending += [
                inner.operation for region in op.regions for block in region for inner in block
            ]
            if op.name in FUNCTIONS_AND_LOOPS and choose.random() > 0.5:
                op.attributes["user.tag"] = ir.Attribute.parse(choose.choice(_VALUES))
            if op.name in ("tir.for", "tir.block") and choose.random() > 0.7:
                op.attributes[choose.choice(_HINTS)] = ir.Attribute.parse(
                    choose.choice(["4", "16"])
                )
            if op.name == "tir.load" and choose.random() > 0.95:
                _prefetch_before(op)
    return IRModule._of(copy._contents)
