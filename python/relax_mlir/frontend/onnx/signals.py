"""Fourier transforms, and the mel filter bank."""

import math

from ... import tir
from ...ir.prim_expr import Size
from ...relax import Expr, op
from ...relax.op.creation import iota, size_as_tensor
from ...relax.op.definition import dtype_of, sizes_of
from ...relax.op.fourier import fourier_transform
from .axes import around_axis
from .node import Node, converts
from .tensors import element_type


def _transform(
    node: Node, signal: Expr, length: Size, *, inverse: bool = False, onesided: bool = False
) -> Expr:
    """Along the second axis of `[outer, given, inner, 1 or 2]`."""
    parts = sizes_of(signal := node.emit(signal))[-1]
    if parts not in (1, 2) or (onesided and parts != 1 + inverse):
        raise node.error(f"the last axis cannot be of size {parts} with these attributes")
    result = fourier_transform(node, signal, length, inverse=inverse, onesided=onesided)
    return node.cast(result, dtype_of(node[0]))


@converts("DFT")
def _dft(node: Node) -> Expr:
    *sizes, parts = node.ranked(node.floats(node[0]), 2, "the input", or_more=True)
    inverse, onesided = (bool(node.attribute(name, 0)) for name in ("inverse", "onesided"))
    fixed = (
        node.fixed(2) if node.has(2) else [node.attribute("axis", -2 if node.opset >= 20 else 1)]
    )
    if fixed is None:
        outer, given, rest = around_axis(node, [*sizes, 1], 2)
    else:
        axis = node.axis(node.axis(sum(fixed), len(sizes) + 1), len(sizes))
        outer, given, rest = math.prod(sizes[:axis]), sizes[axis], math.prod(sizes[axis + 1 :])
    length = node.size(1) if node.has(1) else 2 * (given - 1) if inverse and onesided else given
    node.check(1, length, "the length must be positive", at_most=True)
    signal = op.reshape(node[0], [outer, given, rest, parts])
    result = _transform(node, signal, length, inverse=inverse, onesided=onesided)
    _, count, _, parts = sizes_of(result)
    if fixed is not None:
        return op.reshape(result, [*sizes[:axis], count, *sizes[axis + 1 :], parts])
    old, new = op.shape_to_tensor([*sizes, 1]), op.shape_to_tensor([count])
    vector = op.scatter_elements(old, op.flatten(node[2]), new)
    return op.reshape(result, [*node.name_sizes(vector)[:-1], parts])


@converts("STFT")
def _stft(node: Node) -> Expr:
    # PyTorch writes a real signal without its last axis.
    x = node.emit(op.expand_dims(node[0], 2)) if len(sizes_of(node[0])) == 2 else node[0]
    batch, total, parts = node.ranked(node.floats(x), 3, "the signal")
    hop = node.size(1)
    length = node.ranked(node[2], 1, "the window")[0] if node.has(2) else total
    if node.has(3):
        length, width = node.size(3), length
        node.check(length, width if node.has(2) else length, "frame_length must be the window's")
    node.check(1, tir.min(hop, length), "the step and the length must be positive", at_most=True)
    node.check(length, total, "the signal is shorter than a frame", at_most=True)
    count = (total - length) // hop + 1
    frames = op.take(x, iota([count, 1]) * size_as_tensor(hop) + iota([length]), 1)
    if node.has(2):
        frames = frames * op.reshape(node[2], [length, 1])
    onesided = bool(node.attribute("onesided", 1))
    signal = op.reshape(frames, [batch * count, length, 1, parts])
    spectra = _transform(node, signal, length, onesided=onesided)
    return op.reshape(spectra, [batch, count, sizes_of(spectra)[1], 2])


@converts("MelWeightMatrix")
def _mel_weights(node: Node) -> Expr:
    filters, length = node.size(0), node.size(1)
    points, rate, *edges = (node.scalar(index).astype("float64") for index in range(1, 5))
    low, high = (op.log1p(edge / 700) for edge in edges)
    step = (high - low) / size_as_tensor(filters + 2).astype("float64")

    def corner(offset: int) -> Expr:
        hertz = op.expm1((iota([filters]) + offset).astype("float64") * step + low) * 700
        return op.floor((points + 1) * hertz / rate)

    start, peak, end = map(corner, range(3))
    bins = iota([length // 2 + 1, 1]).astype("float64")
    slopes = op.where(bins < peak, (bins - start) / (peak - start), (end - bins) / (end - peak))
    weights = op.where(op.equal(bins, peak), 1, op.maximum(slopes, 0))
    return weights.astype(element_type(node.attribute("output_datatype", 1), "the result"))
