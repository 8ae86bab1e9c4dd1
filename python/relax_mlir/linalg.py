"""A module in upstream MLIR's dialects, for `mlir-opt`, IREE and whatever else reads linalg."""

from typing import Any

import numpy as np

from .ir.module import IRModule
from .transform import run_pipeline

__all__ = ["to_linalg"]


def to_linalg(mod: IRModule) -> Any:
    """An `mlir.ir.Module` of func, tensor, linalg, scf, arith and math, that holds the weights.

    `str` gives its text. See `relax-to-linalg` for what becomes of signatures and checks.
    """
    from mlir import ir
    from mlir.dialects import arith, func

    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(run_pipeline(mod, "relax-to-linalg").text(locations=True))
        for function in module.body.operations:
            if "relax.weight" not in function.attributes:
                continue
            array = mod.params[ir.StringAttr(function.attributes["relax.weight"]).value]
            del function.attributes["relax.weight"]
            [type_] = function.type.results
            raw = np.packbits(array, bitorder="little") if array.dtype == bool else array
            data = np.frombuffer(raw.tobytes(), np.uint8)
            with ir.InsertionPoint(function.add_entry_block()):
                value = ir.DenseElementsAttr.get(data, type=type_.element_type, shape=type_.shape)
                func.ReturnOp([arith.ConstantOp(type_, value)])
    return module
