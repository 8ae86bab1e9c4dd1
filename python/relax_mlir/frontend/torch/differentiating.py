"""Backward operators that are found by differentiating a formula for the forward one.

They need autograd, so they serve `expanding.py` and not PyTorch's tables of decompositions.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten


def _gradients(forward: Callable[..., Tensor], gradient: Tensor, *inputs: Tensor) -> Any:
    with torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, gradient, materialize_grads=True)


def _of_decomposition(forward: torch._ops.OpOverload, count: int = 1) -> Callable[..., Any]:
    """For a backward operator that takes the gradient and then the forward one's arguments."""

    def backward(gradient: Tensor, *arguments: Any) -> Any:
        def formula(*inputs: Tensor) -> Any:
            rest = arguments[count : len(forward._schema.arguments)]
            result = torch._decomp.decomposition_table[forward](*inputs, *rest)
            return result[0] if isinstance(result, tuple) else result

        return _gradients(formula, gradient, *arguments[:count])

    return backward


def _sample_volume(x: Tensor, grid: Tensor, method: int, padding: int, aligns: bool) -> Tensor:
    """`grid_sample` in three dimensions, which PyTorch has no decomposition of."""
    taps = []
    for size, unit in zip(x.shape[2:], grid.flip(-1).unbind(-1), strict=True):
        if padding == 2:
            unit = 1 - ((unit + 1) % 4 - 2).abs()
        place = (unit + 1) / 2 * (size - 1) if aligns else ((unit + 1) * size - 1) / 2
        if padding:
            place = torch.where(place > 0, torch.where(place < size - 1, place, size - 1), 0)
        low = (place.round() if method else place.floor()).detach()
        pairs: Any = [(low, 1)] if method else [(low, 1 - (place - low)), (low + 1, place - low)]
        taps.append([(i.long().clamp(0, size - 1), w * ((i >= 0) & (i < size))) for i, w in pairs])
    batch, voxels, result = torch.arange(x.shape[0]).view(-1, 1, 1, 1), x.movedim(1, -1), 0
    for corner in itertools.product(*taps):
        places, shares = zip(*corner, strict=True)
        result = result + voxels[batch, *places] * (shares[0] * shares[1] * shares[2])[..., None]
    return result.movedim(-1, 1)  # type: ignore[attr-defined, no-any-return]


def _volume(gradient: Tensor, x: Tensor, grid: Tensor, *rest: Any) -> Any:
    return _gradients(lambda *inputs: _sample_volume(*inputs, *rest[:3]), gradient, x, grid)


def _distances(gradient: Tensor, a: Tensor, b: Tensor, order: float, _: Tensor) -> Any:
    def formula(a: Tensor) -> Any:
        return torch.linalg.vector_norm(a[..., None, :] - b[..., None, :, :], order, -1)

    return _gradients(formula, gradient, a.expand(*gradient.shape[:-1], -1))


def _pair_distances(gradient: Tensor, x: Tensor, order: float, _: Tensor) -> Any:
    first, second = torch.triu_indices(x.shape[0], x.shape[0], 1)
    return _gradients(
        lambda x: torch.linalg.vector_norm(x[first] - x[second], order, -1), gradient, x
    )


def _weight_norm(gradient: Tensor, v: Tensor, g: Tensor, _: Tensor, axis: int) -> Any:
    return _gradients(lambda v, g: v * (g / torch.norm_except_dim(v, 2, axis)), gradient, v, g)


RULES: dict[Any, Callable[..., Any]] = {
    aten._cdist_backward.default: _distances,
    aten._pdist_backward.default: _pair_distances,
    aten._weight_norm_interface_backward.default: _weight_norm,
    aten.grid_sampler_2d_backward.default: _of_decomposition(aten.grid_sampler_2d.default, 2),
    aten.grid_sampler_3d_backward.default: _volume,
    aten.multilabel_margin_loss_backward.default: _of_decomposition(
        aten.multilabel_margin_loss_forward.default
    ),
    **{
        getattr(aten, f"{name}_backward").default: _of_decomposition(getattr(aten, name).default)
        for name in ("multi_margin_loss", *(f"replication_pad{n}d" for n in (1, 2, 3)))
    },
}
