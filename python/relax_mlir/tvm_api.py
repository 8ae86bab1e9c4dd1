"""Small things that TVM's programs call, and that the design has no other use for."""

import base64
import json
from collections.abc import Iterable

import numpy as np

from .errors import Error
from .ir import IRModule, PrimFunc
from .ir.arguments import DTypeLike, as_dtype
from .ir.module import as_module
from .ir.prim_expr import Size
from .tir.statements import Array
from .transform import Pass, Sequential, run_pipeline


class DataType(str):
    """A dtype is its name."""

    __slots__ = ()
    lanes = 1

    @property
    def bits(self) -> int:
        return 1 if self == "bool" else 8 * np.dtype(as_dtype(str(self))).itemsize


def unneeded_pass() -> Pass:
    """What this pass establishes in TVM holds of every module here, or `compile` sees to it."""
    return Sequential([])


def lower(mod: IRModule | PrimFunc, simple_mode: bool = False) -> IRModule:
    """The kernels with the loops that `compile` would give them."""
    whole = IRModule.from_expr(mod) if isinstance(mod, PrimFunc) else mod
    return run_pipeline(whole, "relax-schedule")


def save_json(mod: IRModule) -> str:
    """The module's text and weights. TVM's files, which hold its objects, are another format."""
    weights = {
        name: [x.dtype.name, x.shape, base64.b64encode(x.tobytes()).decode()]
        for name, x in as_module(mod).params.items()
    }
    return json.dumps({"relax-mlir": mod.text(locations=True), "weights": weights})


def load_json(json_str: str) -> IRModule:
    try:
        saved = json.loads(json_str)
        text, weights = saved["relax-mlir"], saved["weights"].items()
        params = {
            name: np.frombuffer(base64.b64decode(data), as_dtype(dtype)).reshape(shape)
            for name, (dtype, shape, data) in weights
        }
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error(f"this is not what save_json writes: {error!r}") from None
    return IRModule.parse(text, params)


def decl_buffer(shape: Iterable[Size], dtype: DTypeLike = "float32", name: str = "buffer") -> Array:
    """A buffer for the parameters or the statements of a `PrimFunc`."""
    return Array(shape, dtype, name)
