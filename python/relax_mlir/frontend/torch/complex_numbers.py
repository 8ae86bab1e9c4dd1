"""Complex numbers and Fourier transforms.

A complex value is a real tensor with a last axis for its two parts. The converters here see it as
a `Complex` of two tensors, and most apply an operator's ordinary converter to each.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.definition import dtype_of, sizes_of, working_dtype
from ...relax.op.fourier import Complex, fourier_transform
from .call import COMPLEX_CONVERTERS, CONVERTERS, Call, Converter, Value, converts
from .elementwise import copy_sign, hypot
from .examples import example_of, is_complex
from .graph import arranged, converter_for


def _split(x: Expr) -> Complex:
    return Complex.read(lambda part: op.squeeze(op.strided_slice(x, [-1], [part], [part + 1]), -1))


def _emitted(c: Call, z: Complex) -> Complex:
    return Complex(c.emit(z.real), c.emit(z.imaginary))


def _opened(c: Call, argument: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_opened(c, *pair) for pair in zip(argument, value, strict=True)]
    if isinstance(value, complex):
        return Complex(value.real, value.imag)
    if is_complex(argument):
        return c.scope.parts.get(argument) or _emitted(c, _split(value))
    return value


def _closed(c: Call, result: Any) -> Any:
    if isinstance(result, list):
        return [_closed(c, each) for each in result]
    if not isinstance(result, Complex):
        return result
    parts = [c.cast(part, c.dtype) for part in (result.real, result.imaginary)]
    if sizes_of(parts[0]) != sizes_of(parts[1]):
        # Each has its own symbol for a size that depends on data.
        parts[1] = c.builder.match_cast(parts[1], parts[0].struct_info)
    c.scope.parts[c.node] = Complex(*parts)
    return op.stack(parts, -1)


def _converts(*names: str, namespace: str = "aten") -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        @functools.wraps(converter)
        def convert(c: Call, *values: Any) -> Any:
            return _closed(c, converter(c, *_opened(c, arranged(c.node)[0], list(values))))

        COMPLEX_CONVERTERS.update(dict.fromkeys((f"{namespace}.{n}" for n in names), convert))
        return converter

    return register


def _ordinary(c: Call, *values: Any) -> Any:
    converter = converter_for(c.node.target, CONVERTERS)
    assert converter is not None
    return converter(c, *values)


def _part(c: Call, value: Any, index: int) -> Any:
    if isinstance(value, list):
        return [_part(c, each, index) for each in value]
    if isinstance(value, Complex):
        return (value.real, value.imaginary)[index]
    if value is None or not index:
        return value
    return c.emit(op.zeros_like(value)) if isinstance(value, Expr) else 0


def _operand(c: Call, value: Complex | Value, dtype: str = "") -> Complex:
    dtype = dtype or working_dtype(c.dtype)
    return Complex.read(lambda index: c.tensor(_part(c, value, index), dtype))


def _part_by_part(c: Call, *values: Any, positions: Sequence[int]) -> Any:
    real, imaginary = (
        _ordinary(c, *(_part(c, x, index) if k in positions else x for k, x in enumerate(values)))
        for index in range(2)
    )
    if isinstance(real, list):
        return list(map(Complex, real, imaginary))
    return Complex(real, imaginary) if c.example.is_complex() else real


#: The operators that are linear, by the positions of the arguments that hold their numbers.
_LINEAR = {
    (): "empty empty_strided empty_permuted rand",
    (0,): "alias clone detach lift_fresh_copy view _unsafe_view unsqueeze squeeze expand permute "
    "cat slice select split_with_sizes flip repeat tril triu diagonal unfold resize neg _neg_view "
    "embedding index_select take gather index _unsafe_index sum mean cumsum col2im avg_pool2d "
    "reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d scalar_tensor "
    "empty_like new_empty_strided rand_like masked_select",
    (0, 1): "fill slice_scatter select_scatter diagonal_scatter full_like",
    (0, 2): "constant_pad_nd index_put _unsafe_index_put put masked_scatter",
    (0, 3): "scatter.src scatter.value scatter_add",
    (1,): "full",
    (1, 2): "where.self",
}
for _positions, _names in _LINEAR.items():
    _converts(*_names.split())(functools.partial(_part_by_part, positions=_positions))


@_converts("_assert_tensor_metadata")
def _hint(c: Call, *_: object) -> None:
    c.unread.clear()


@_converts("randn", "randn_like")
def _normal(c: Call, _: object) -> Any:
    if not c.example.is_complex():
        return _ordinary(c, None)
    return Complex.read(lambda _: _ordinary(c, None) * math.sqrt(0.5))


@_converts("_to_copy")
@_converts("convert_element_type", namespace="prims")
def _convert(c: Call, value: Complex | Expr, *_: object) -> Any:
    if c.example.is_complex():
        return _operand(c, value)
    z = _operand(c, value, "float64")
    return op.logical_not(_equal(z, Complex(0, 0))) if c.dtype == "bool" else z.real


@_converts("copy")
def _copy(c: Call, _: object, source: Complex | Expr, *__: object) -> Any:
    value = _convert(c, source)
    if isinstance(value, Complex):
        return Complex.read(lambda index: op.broadcast_to(_part(c, value, index), c.shape))
    return op.broadcast_to(value, c.shape)


@_converts("view_as_real")
def _as_real(c: Call, _: Complex) -> Any:
    operand: Any = c.node.args[0]
    return c.scope.lookup(operand)


@_converts("view_as_complex")
@converts("view_as_complex")
def _as_complex(c: Call, x: Expr) -> Expr:
    """It is in both tables, so that PyTorch does not decompose it into a view of the bytes."""
    return x


@_converts("complex")
def _from_parts(c: Call, real: Expr, imaginary: Expr) -> Complex:
    return Complex(op.broadcast_to(real, c.shape), op.broadcast_to(imaginary, c.shape))


@_converts("polar")
def _polar(c: Call, size: Expr, angle: Expr) -> Complex:
    return Complex(size * op.cos(angle), size * op.sin(angle))


@_converts("add", "sub")
def _add(c: Call, first: Any, second: Any, alpha: Any = None) -> Complex:
    alpha = c.option("alpha", 1 if alpha is None else alpha)
    a, b = _operand(c, first), _operand(c, second)
    if not isinstance(alpha, int | float) or alpha != 1:
        b = _multiply(c, b, _opened(c, None, alpha))
    return a + b if c.name == "add" else a - b


def _bilinear(c: Call, product: Callable[[Any, Any], Expr], a: Any, b: Any) -> Complex:
    """A real factor takes two products, and a complex one four."""
    if not isinstance(a, Complex):
        return Complex.read(lambda index: product(a, _part(c, b, index)))
    by_real = Complex.read(lambda index: product(_part(c, a, index), _part(c, b, 0)))
    if not isinstance(b, Complex):
        return by_real
    return by_real + Complex(-product(a.imaginary, b.imaginary), product(a.real, b.imaginary))


@_converts("mul")
def _multiply(c: Call, first: Any, second: Any) -> Complex:
    wide = working_dtype(c.dtype)
    return _bilinear(c, lambda a, b: c.tensor(a, wide) * c.tensor(b, wide), first, second)


@_converts("mm.default", "bmm.default", "matmul")
def _matmul(c: Call, a: Complex, b: Complex) -> Complex:
    return _bilinear(c, op.matmul, a, b)


def _quotient(a: Complex, b: Complex) -> Complex:
    """The divisor is scaled first, so that its square stays in range."""
    scale = op.maximum(op.abs(b.real), op.abs(b.imaginary))
    unit = Complex(b.real / scale, b.imaginary / scale)
    above, below = a * unit.conjugate(), unit.real * b.real + unit.imaginary * b.imaginary
    is_zero = op.equal(scale, 0)
    return Complex(
        op.where(is_zero, a.real / scale, above.real / below),
        op.where(is_zero, a.imaginary / scale, above.imaginary / below),
    )


@_converts("div.Tensor", "div.Scalar", "true_divide")
def _divide(c: Call, first: Any, second: Any) -> Complex:
    a, b = _operand(c, first), _operand(c, second)
    if isinstance(second, Complex):
        return _quotient(a, b)
    return Complex(a.real / b.real, a.imaginary / b.real)


def _size(z: Complex) -> Expr:
    return hypot(z.real, z.imaginary)


def _exp(z: Complex) -> Complex:
    size = op.exp(z.real)
    imaginary = op.where(op.equal(z.imaginary, 0), z.imaginary, size * op.sin(z.imaginary))
    return Complex(size * op.cos(z.imaginary), imaginary)


def _log(z: Complex, base: float = math.e) -> Complex:
    return Complex(
        op.log(_size(z)) / math.log(base), op.atan2(z.imaginary, z.real) / math.log(base)
    )


def _expm1(z: Complex) -> Complex:
    real = op.expm1(z.real) * op.cos(z.imaginary) - op.square(op.sin(z.imaginary / 2)) * 2
    return Complex(real, _exp(z).imaginary)


def _log1p(z: Complex) -> Complex:
    far = _log(z + Complex(1, 0))
    near = op.log1p(z.real * (z.real + 2) + op.square(z.imaginary)) / 2
    return Complex(op.where(_size(z) < 0.5, near, far.real), far.imaginary)


def _sqrt(z: Complex) -> Complex:
    larger = op.sqrt(op.abs(z.real) * 0.5 + _size(z) * 0.5)
    smaller = op.where(op.equal(larger, 0), 0, op.abs(z.imaginary) / larger * 0.5)
    real, imaginary = (
        op.where(z.real < 0, *pair) for pair in ((smaller, larger), (larger, smaller))
    )
    return Complex(real, copy_sign(imaginary, z.imaginary))


def _cosh(z: Complex) -> Complex:
    return Complex(op.cosh(z.real) * op.cos(z.imaginary), op.sinh(z.real) * op.sin(z.imaginary))


def _sinh(z: Complex) -> Complex:
    return Complex(op.sinh(z.real) * op.cos(z.imaginary), op.cosh(z.real) * op.sin(z.imaginary))


def _tanh(z: Complex) -> Complex:
    near = Complex(op.clip(z.real, -40, 40), z.imaginary)
    return _quotient(_sinh(near), _cosh(near))


def _turned(z: Complex) -> Complex:
    """Times i."""
    return Complex(-z.imaginary, z.real)


def _turned_back(z: Complex) -> Complex:
    return Complex(z.imaginary, -z.real)


def _reciprocal(z: Complex) -> Complex:
    return _quotient(Complex(1, 0), z)


def _direction(z: Complex) -> Complex:
    size = op.where(op.equal(_size(z), 0), 1, _size(z))
    return Complex(z.real / size, z.imaginary / size)


_FUNCTIONS: dict[str, Callable[[Complex], Complex | Expr]] = {
    **dict.fromkeys(["_conj", "conj_physical", "_conj_physical"], Complex.conjugate),
    "abs": _size,
    "angle": lambda z: op.atan2(z.imaginary, z.real),
    "cos": lambda z: _cosh(_turned(z)),
    "cosh": _cosh,
    "exp": _exp,
    "expm1": _expm1,
    "log": _log,
    "log1p": _log1p,
    "log10": lambda z: _log(z, 10),
    "log2": lambda z: _log(z, 2),
    "reciprocal": _reciprocal,
    "rsqrt": lambda z: _reciprocal(_sqrt(z)),
    "sgn": _direction,
    "sigmoid": lambda z: _reciprocal(_exp(Complex(0, 0) - z) + Complex(1, 0)),
    "sin": lambda z: _turned_back(_sinh(_turned(z))),
    "sinh": _sinh,
    "sqrt": _sqrt,
    "tan": lambda z: _turned_back(_tanh(_turned(z))),
    "tanh": _tanh,
}


@_converts(*_FUNCTIONS)
def _function(c: Call, z: Complex) -> Complex | Expr:
    return _FUNCTIONS[c.name](_operand(c, z))


@_converts("pow")
def _power(c: Call, base: Any, exponent: Any) -> Complex:
    z, w = (_operand(c, value, "float64") for value in (base, exponent))
    if isinstance(exponent, int | float) and exponent in (1, 2, 3):
        return functools.reduce(Complex.__mul__, [z] * int(exponent))
    # The logarithm of zero is made finite, so that a zero in the exponent cancels it.
    logarithm = _log(z)
    return _exp(w * Complex(op.maximum(logarithm.real, -1e300), logarithm.imaginary))


def _equal(a: Complex, b: Complex) -> Expr:
    return op.logical_and(op.equal(a.real, b.real), op.equal(a.imaginary, b.imaginary))


@_converts("eq", "ne")
def _compare(c: Call, first: Any, second: Any) -> Expr:
    examples = filter(torch.is_tensor, fx.map_arg(c.node.args, example_of))
    dtype = "float64" if any(x.dtype.to_real() == torch.float64 for x in examples) else "float32"
    are_equal = _equal(_operand(c, first, dtype), _operand(c, second, dtype))
    return are_equal if c.name == "eq" else op.logical_not(are_equal)


@_converts("isnan", "isinf")
def _classify(c: Call, z: Complex) -> Expr:
    return op.logical_or(_ordinary(c, z.real), _ordinary(c, z.imaginary))


@_converts("var.correction")
def _variance(c: Call, z: Complex, dims: Any) -> Any:
    return _ordinary(c, z.real, dims) + _ordinary(c, z.imaginary, dims)


@_converts("linalg_vector_norm")
def _norm(c: Call, z: Complex, *rest: Any) -> Any:
    return _ordinary(c, c.emit(_size(z)), *rest)


@_converts("_fft_r2c", "_fft_c2c", "_fft_c2r")
def _transform(c: Call, signal: Complex | Expr, dims: list[int], scaling: int, last: Any) -> Expr:
    """The result is divided by the number of points to the power of `scaling / 2`."""
    is_inverse = c.name == "_fft_c2r" or (c.name == "_fft_c2c" and not last)
    is_onesided = c.name == "_fft_c2r" or (c.name == "_fft_r2c" and last)
    x = _as_real(c, signal) if isinstance(signal, Complex) else c.emit(op.expand_dims(signal, -1))
    axes, points = c.axes(dims, len(sizes_of(x)) - 1), []
    for axis in axes if is_inverse else axes[::-1]:
        *sizes, parts = sizes_of(x)
        is_halved = is_onesided and axis == axes[-1]
        length: Size = last if is_halved and is_inverse else sizes[axis]
        c.check(1, length, "the length must be positive", at_most=True)
        around = [math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :]), parts]
        lines = op.reshape(x, around)
        x = c.emit(fourier_transform(c, lines, length, inverse=is_inverse, onesided=is_halved))
        _, sizes[axis], _, parts = sizes_of(x)
        x = c.emit(op.reshape(x, [*sizes, parts]))
        points.append(length)
    # The inverse has been divided by that number already.
    if power := is_inverse - scaling / 2:
        x = x * c.tensor(math.prod(points), dtype_of(x)) ** power
    return op.squeeze(x, -1) if c.name == "_fft_c2r" else x
