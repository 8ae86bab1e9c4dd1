"""Resizing and sampling images, and picking among detections."""

import math

import numpy as np

from ...ir.prim_expr import Size
from ...ir.sizes import simplify
from ...relax import Expr, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import sizes_of
from ...relax.op.image import resize_axes
from ...relax.op.resampling import Interpolation, ResizedAxis, real
from .node import Node, converts

#: A scale with a denominator up to this gives a size that is a formula of the input's.
_LARGEST_DENOMINATOR = 64

type _Target = tuple[Size, Expr | float | None]


def _is_given(node: Node, index: int) -> bool:
    """Before opset 13, an empty tensor stood for an input that was left out."""
    return node.has(index) and 0 not in sizes_of(node[index])


def _element(vector: Expr, index: int) -> Expr:
    return op.reshape(op.strided_slice(vector, [0], [index], [index + 1]), []).astype("float64")


def _scaled(node: Node, size: Size, scale: Expr | float) -> _Target:
    """The product is rounded to float32, as in ONNX's shape inference."""
    if isinstance(scale, Expr):
        product = scale.astype("float32") * size_as_tensor(size).astype("float32")
        return node.name_sizes(product)[0], scale
    if not 0 < scale < 2**31:
        raise node.error(f"a scale must be positive, not {scale}")
    if isinstance(size, int):
        return math.floor(np.float32(scale) * np.float32(size)), scale
    above, below = scale.as_integer_ratio()
    if below <= _LARGEST_DENOMINATOR:
        return size * above // below, scale
    # A third in float32 is a little more than one, and so undoes a factor of 3 exactly.
    factor = round(1 / scale)
    if 1 <= factor * scale <= 1 + 2**-24 and simplify(size % factor) == 0:
        return size // factor, scale
    return _scaled(node, size, const(scale, "float64"))


def _by_scales(node: Node, sizes: list[Size], index: int) -> list[_Target]:
    scales: list[Expr | float]
    if not node.has(index):
        scales = node.attribute("scales", [])
    elif (array := node.constant(index)) is not None:
        scales = [float(scale) for scale in array.flat]
    else:
        node.check_shape(node[index], [len(sizes)], "scales")
        scales = [_element(node[index], k) for k in range(len(sizes))]
    if len(scales) != len(sizes):
        raise node.error(f"needs {len(sizes)} scales, not {len(scales)}")
    return [_scaled(node, *pair) for pair in zip(sizes, scales, strict=True)]


def _by_sizes(node: Node, sizes: list[Size], policy: str) -> list[_Target]:
    wanted = node.sizes(3)
    if len(wanted) != len(sizes):
        raise node.error(f"needs {len(sizes)} sizes, not {len(wanted)}")
    if policy == "stretch":
        return [(size, None) for size in wanted]
    ratios = op.stack([real(new) / real(old) for new, old in zip(wanted, sizes, strict=True)])
    scale = node.emit(op.min(ratios) if policy == "not_larger" else op.max(ratios))
    return [(node.name_sizes(scale * real(size) + 0.5)[0], scale) for size in sizes]


@converts("Resize", "Upsample")
def _resize(node: Node) -> Expr:
    sizes, is_old = sizes_of(node[0]), node.opset < 11
    axes = node.axes(node.attribute("axes") or range(len(sizes)), len(sizes))
    old = [sizes[axis] for axis in axes]
    policy = node.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if not is_old and _is_given(node, 2) == _is_given(node, 3):
        raise node.error("needs either scales or sizes")
    if _is_given(node, 3):
        targets = _by_sizes(node, old, policy)
    else:
        targets = _by_scales(node, old, 1 if is_old else 2)
    how = Interpolation(
        node.attribute("mode", "nearest"),
        node.attribute("coordinate_transformation_mode", "asymmetric" if is_old else "half_pixel"),
        node.attribute("nearest_mode", "floor" if is_old else "round_prefer_floor"),
        node.attribute("cubic_coeff_a", -0.75),
        bool(node.attribute("exclude_outside", 0)),
        bool(node.attribute("antialias", 0)),
        node.attribute("extrapolation_value", 0.0),
    )
    regions: list[tuple[Expr, Expr] | None] = [None] * len(axes)
    if how.coordinates == "tf_crop_and_resize" and _is_given(node, 1):
        node.check_shape(node[1], [2 * len(axes)], "roi")
        regions = [
            (_element(node[1], k), _element(node[1], len(axes) + k)) for k in range(len(axes))
        ]
    resized = [
        ResizedAxis(axis, *target, region)
        for axis, target, region in zip(axes, targets, regions, strict=True)
    ]
    return resize_axes(node, node[0], resized, how)


@converts("GridSample")
def _grid_sample(node: Node) -> Expr:
    mode, padding = node.attribute("mode", "linear"), node.attribute("padding_mode", "zeros")
    return op.image.grid_sample(node[0], node[1], mode, padding, node.attribute("align_corners", 0))


@converts("AffineGrid")
def _affine_grid(node: Node) -> Expr:
    return op.image.affine_grid(node[0], node.sizes(1)[2:], node.attribute("align_corners", 0))


@converts("RoiAlign")
def _roi_align(node: Node) -> Expr:
    modes = ["half_pixel", "output_half_pixel"][:: 1 if node.opset >= 16 else -1]
    return op.vision.roi_align(
        node[0],
        node[1],
        node[2],
        [node.attribute("output_height", 1), node.attribute("output_width", 1)],
        node.attribute("spatial_scale", 1.0),
        node.attribute("sampling_ratio", 0),
        node.choice("coordinate_transformation_mode", *modes) == "half_pixel",
        node.attribute("mode", "avg"),
    )


@converts("NonMaxSuppression")
def _non_max_suppression(node: Node) -> Expr:
    most, overlap = (node[index] if _is_given(node, index) else 0 for index in (2, 3))
    least = node[4] if _is_given(node, 4) else None
    centered = bool(node.choice("center_point_box", 0, 1))
    return op.vision.non_max_suppression(node[0], node[1], most, overlap, least, centered)
