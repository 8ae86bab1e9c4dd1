"""`interpolate`, whose kernels do not always go by the scale that they are given."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch.nn import functional as F

from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import sizes_of
from ...relax.op.image import resize_axes
from ...relax.op.resampling import Interpolation, ResizedAxis
from .call import Call, converts, in_dimensions
from .examples import example_of
from .symbols import expression_of
from .tensors import memory_order


def _overrides(
    mode: str, image: torch.Tensor, sizes: Sequence[Any], axis: int, scale: Any
) -> list[tuple[Any, float]]:
    """Conditions, each with the scale that the kernel then uses. `sizes` are the result's."""
    old, new = image.shape[axis], sizes[axis]
    if scale is None or (isinstance(scale, int | float) and scale % 1 == 0):
        return []
    if "linear" in mode or mode.endswith("_aa"):
        return [(new == old, 1.0)]
    if "nearest" not in mode or "exact" in mode or image.ndim == 3:
        return []
    # There is a second kernel for small images, and for many channels that come last.
    is_small = image.ndim == 4 and sum(sizes[2:]) <= 128
    is_second = is_small | (memory_order(image)[-1] == 1 and sizes[1] > 3)
    return [(is_second & (new == old * k), float(k)) for k in (1, 2)]


def _interpolate_as_eager(*args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(F.interpolate).bind(*args, **kwargs)
    given = call.arguments
    if (scales := given.get("scale_factor")) is not None:
        image, sizes = given["input"], F.interpolate(*args, **kwargs).shape
        mode = given.get("mode", "nearest") + "_aa" * given.get("antialias", False)
        listed = scales if isinstance(scales, list | tuple) else [scales] * (image.ndim - 2)
        given["scale_factor"] = [
            next((k for holds, k in _overrides(mode, image, sizes, axis, scale) if holds), scale)
            for axis, scale in enumerate(listed, 2)
        ]
    return F.interpolate(*call.args, **call.kwargs)


def correct_scales(graph: fx.Graph) -> None:
    """AOTAutograd always decomposes `interpolate`, into operators that do go by the scale."""
    for node in graph.find_nodes(op="call_function", target=F.interpolate):
        node.target = _interpolate_as_eager


def _scales(c: Call, given: Sequence[Any]) -> list[Any]:
    """One for each spatial axis, from either overload; None where the sizes decide."""
    listed = given[0] if isinstance(given[0], list) else given
    scales: list[Any] = [*listed, None, None][: c.example.ndim - 2]
    image = example_of(c.node.args[0])
    for k, scale in enumerate(scales):
        for holds, other in _overrides(c.name, image, c.example.shape, k + 2, scale):
            if holds is not False:
                condition = c.scope.symbols.tensor(c, expression_of(holds))
                scales[k] = c.emit(op.where(condition, other, c.tensor(scales[k], "float64")))
    return scales


def _whole_factor(old: Size, new: Size, scale: Any) -> int | None:
    """How often each element is repeated, where float32 positions are exact."""
    factors = () if isinstance(scale, Expr) else (1, 2, 4, 8)
    return next((k for k in factors if new == old * k and scale in (None, k)), None)


@converts(*in_dimensions("upsample_nearest{}d", "_upsample_nearest_exact{}d"))
def _nearest(c: Call, x: Expr, _: object, *scales: Any) -> Expr:
    """In float32, as PyTorch computes the positions."""
    given = dict(enumerate(_scales(c, scales), 2))
    wholes = {axis: _whole_factor(sizes_of(x)[axis], c.shape[axis], given[axis]) for axis in given}
    if all(wholes.values()):
        how = Interpolation("nearest", "asymmetric", "floor")
        return resize_axes(c, x, [ResizedAxis(axis, c.shape[axis]) for axis in given], how)
    for axis, scale in given.items():
        old, new = sizes_of(x)[axis], c.shape[axis]
        if whole := wholes[axis]:
            x = c.emit(op.repeat(x, whole, axis)) if whole > 1 else x
            continue
        ratio = c.tensor(old, "float32") / c.tensor(new, "float32")
        step = ratio if scale is None else (1 / c.tensor(scale, "float64")).astype("float32")
        positions = (iota([new]).astype("float32") + 0.5 * ("exact" in c.name)) * step
        x = c.emit(op.take(x, op.minimum(positions.astype("int64"), size_as_tensor(old - 1)), axis))
    return x


@converts(
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_trilinear3d",
    "upsample_bicubic2d",
    "_upsample_bilinear2d_aa",
    "_upsample_bicubic2d_aa",
)
def _interpolate(c: Call, x: Expr, _: object, align_corners: bool, *scales: Any) -> Expr:
    smooths = c.name.endswith("_aa")
    if smooths and align_corners:
        raise c.error("antialiasing with align_corners is not supported")
    how = Interpolation(
        "cubic" if "cubic" in c.name else "linear",
        "align_corners" if align_corners else "half_pixel",
        cubic_alpha=-0.5 if smooths else -0.75,
        exclude_outside=smooths,
        antialias=smooths,
    )
    scaled = enumerate(_scales(c, scales), 2)
    return resize_axes(
        c, x, [ResizedAxis(axis, c.shape[axis], scale) for axis, scale in scaled], how
    )
