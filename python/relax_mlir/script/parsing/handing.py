"""The one dtype in which a loop or a branch of a kernel hands on the two values of a name."""

from typing import Any

import numpy as np

from ...ir.arguments import DTYPES, FLOATS, kind_of
from ...ir.prim_expr import NUMBERS, PrimExpr, const, unify
from .names import Region


def joined_dtype(region: Region, name: str, first: Any, second: Any) -> str:
    origin = region.handed[name]
    for value in (first, second):
        is_scalar = isinstance(value, PrimExpr) and value.dtype in DTYPES
        if not is_scalar and not isinstance(value, NUMBERS):
            kind = "buffer" if hasattr(value, "shape") else getattr(value, "dtype", kind_of(value))
            raise region.refusal(name, origin, f"that hands on only scalars, not a {kind}")
    typed = [value.dtype for value in (first, second) if isinstance(value, PrimExpr)]
    if not typed:
        # Python's floats have 64 bits.
        return np.result_type(first, second).name
    dtype = unify(first, second)[2]
    if dtype not in FLOATS and not all(np.can_cast(each, dtype) for each in typed):
        raise region.refusal(name, origin, f"it is a {' or a '.join(typed)}; use astype")
    return dtype


def as_dtype_of(value: Any, dtype: str) -> PrimExpr:
    return value.astype(dtype) if isinstance(value, PrimExpr) else const(value, dtype)
