"""Integers of fewer than 8 bits, and floats of 8 or fewer.

The IR has no such dtypes. A weight keeps its bytes, and a kernel decodes them to a dtype that holds
every value: int8, uint8 or float32. A `Scope` remembers which of its values are of these types.
"""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto

from ... import te
from ...ir.arguments import FLOATS
from ...ir.prim_expr import PrimExpr
from ...relax import Expr, const, op
from ...relax.op.definition import Steps, dtype_of, expansion, sizes_of
from .packing import field


@dataclass(frozen=True)
class Integer:
    bits: int
    is_signed: bool

    @property
    def holder(self) -> str:
        return "int8" if self.is_signed else "uint8"

    @property
    def least(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    def decode(self, code: PrimExpr) -> PrimExpr:
        if not self.is_signed:
            return code.astype("uint8")
        # Flipping the sign bit keeps the range in sight, which a shift to and fro would not.
        return ((code.astype("int32") ^ -self.least) + self.least).astype("int8")

    def saturated(self, x: Expr) -> Expr:
        return op.clip(x, self.least, self.least + (1 << self.bits) - 1)

    def cast(self, x: Expr, saturate: bool, rounding: str) -> Expr:
        """An integer loses its high bits. A float is rounded, and is 0 if it is out of range."""
        if dtype_of(x) in FLOATS:
            x = op.trunc(x.astype("float64") + op.sign(x).astype("float64") / 2)
            return op.where(op.equal(self.saturated(x), x), x, 0).astype(self.holder)
        above_least = op.bitwise_and(x.astype("int64") - self.least, (1 << self.bits) - 1)
        return (above_least + self.least).astype(self.holder)


def _power_below(x: Expr, dtype: str) -> Expr:
    """The power of two that the exponent of `x` stands for."""
    whole, exponent = ("int64", 0x7FF << 52) if dtype == "float64" else ("int32", 0xFF << 23)
    return op.bitcast(op.bitwise_and(op.bitcast(x, whole), exponent), dtype)


@dataclass(frozen=True)
class Float:
    #: In `ml_dtypes`.
    name: str
    holder = "float32"

    @property
    def _info(self) -> Any:
        return ml_dtypes.finfo(getattr(ml_dtypes, self.name))  # type: ignore[no-untyped-call]

    @property
    def bits(self) -> int:
        return int(self._info.bits)

    def table_for(self, data: NDArray[np.uint8]) -> NDArray[np.float32] | None:
        """The value of each code, if `data` has some that `decode` does not serve."""
        values = np.arange(256, dtype=np.uint8).view(self._info.dtype).astype(np.float32)
        if self.bits < 8 or self.name == "float8_e5m2":
            return None
        has_nan = any(code in data for code in np.flatnonzero(np.isnan(values)).tolist())
        return values if has_nan or self._info.nexp > 4 else None

    def decode(self, code: PrimExpr) -> PrimExpr:
        """With its exponent at the low end of a float16's, only the bias differs."""
        info, spare = self._info, 5 - self._info.nexp
        signed = te.reinterpret("int8", code << 8 - self.bits).astype("int16")
        half = signed << 8 - spare & ~((1 << spare) - 1 << 15 - spare)
        return te.reinterpret("float16", half).astype("float32") * math.ldexp(1, 14 + info.minexp)

    def cast(self, x: Expr, saturate: bool, rounding: str) -> Expr:
        """To the nearest value, with ties to even."""
        info, real = self._info, "float64" if dtype_of(x) == "float64" else "float32"
        largest = float(info.max)
        saturate |= self.bits < 8
        limit = largest if saturate else 4 * largest
        x = op.clip(x.astype(real), -limit, limit)
        step = op.maximum(_power_below(x, real), float(info.smallest_normal)) * float(info.eps)
        x = op.round(x / step) * step
        if self.name.endswith("uz"):
            x = op.where(op.equal(x, 0), 0, x)
        if self.bits < 8:
            x = op.where(op.isnan(x), -0.0, x)
        elif not saturate:
            beyond = x * (math.inf if self.name == "float8_e5m2" else math.nan)
            x = op.where(op.abs(x) > largest, beyond, x)
        return x.astype("float32")


class PowerOfTwo(Float):
    def cast(self, x: Expr, saturate: bool, rounding: str) -> Expr:
        size, least, largest = op.abs(x.astype("float64")), 2.0**-127, 2.0**127
        power = _power_below(size, "float64")
        if rounding != "down":
            goes_up = size > power if rounding == "up" else size >= power * 1.5
            power = op.where(goes_up, power * 2, power)
        inside = op.where(op.isnan(size), math.nan, op.clip(power, least, largest))
        is_kept = op.logical_or(op.equal(inside, power), const(saturate))
        return op.where(is_kept, inside, math.nan).astype("float32")


type NarrowType = Integer | Float

_BY_NAME: dict[str, NarrowType] = {
    "INT2": Integer(2, True),
    "UINT2": Integer(2, False),
    "INT4": Integer(4, True),
    "UINT4": Integer(4, False),
    "FLOAT4E2M1": Float("float4_e2m1fn"),
    "FLOAT8E4M3FN": Float("float8_e4m3fn"),
    "FLOAT8E4M3FNUZ": Float("float8_e4m3fnuz"),
    "FLOAT8E5M2": Float("float8_e5m2"),
    "FLOAT8E5M2FNUZ": Float("float8_e5m2fnuz"),
    "FLOAT8E8M0": PowerOfTwo("float8_e8m0fnu"),
}
#: By ONNX's code, of those that the installed version has.
NARROW_TYPES = {
    code: _BY_NAME[name] for name, code in TensorProto.DataType.items() if name in _BY_NAME
}


def stored_words(sizes: tuple[int, ...], bits: int) -> tuple[tuple[int, ...], str]:
    """The shape and dtype under which a weight's bytes are kept: in rows, if those are whole."""
    if bits == 8 and sizes and sizes[-1] % 2 == 0:
        # The compiler keeps in their stored form only integers that hold several elements.
        return (*sizes[:-1], sizes[-1] // 2), "uint16"
    if sizes and sizes[-1] * bits % 8 == 0:
        return (*sizes[:-1], sizes[-1] * bits // 8), "uint8"
    return ((math.prod(sizes) * bits + 7) // 8,), "uint8"


@expansion
def decoded(
    s: Steps, words: Expr, sizes: tuple[int, ...], element: NarrowType, table: Expr | None
) -> Expr:
    """The values of a weight that is kept as `stored_words` says."""
    count = 8 * np.dtype(dtype_of(words)).itemsize // element.bits
    has_rows = len(sizes_of(words)) == len(sizes)

    def decode(packed: te.Tensor, values: te.Tensor | None) -> Any:
        def value(*at: PrimExpr) -> PrimExpr:
            row, position = at[:-1], at[-1]
            if not has_rows:
                position += sum(i * math.prod(sizes[k + 1 :]) for k, i in enumerate(row))
            word = packed(*(row if has_rows else ()), position // count)
            code = field(word, position, element.bits).astype("uint8")
            return element.decode(code) if values is None else values(code.astype("int64"))

        return te.compute(sizes, value, "values")

    return s.te(decode, words, table)
