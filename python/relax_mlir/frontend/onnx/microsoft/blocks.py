"""Weights of 2, 4 or 8 bits, with a scale for each block of them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .... import te, tir
from ....ir.prim_expr import PrimExpr, Size
from ....ir.weights import Weight
from ....relax import Constant, Expr, const, op
from ....relax.op.creation import size_as_tensor
from ....relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ..narrow import Float
from ..node import Node
from ..packing import blocks_of, dequantize_blocks, field, unpack
from .extension import extension, require_positive

_INT8_ACTIVATIONS = 4

#: The values of the codes of bitsandbytes, by `quant_type`: its FP4, and NF4 from the QLoRA paper.
_FP4_SIZES = np.array([0, 1 / 16, 8, 12, 4, 6, 2, 3]) / 12
_CODEBOOKS = (
    np.concatenate([_FP4_SIZES, -_FP4_SIZES]),
    np.array(
        [
            *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
            *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
            *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
            *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
        ]
    ),
)


def _shaped(node: Node, index: int, sizes: list[Size], what: str) -> Expr:
    """Tools write these inputs flat or not, as their versions have it."""
    given, wanted = math.prod(sizes_of(node[index])), math.prod(sizes)
    node.check(given, wanted, f"{what} must have {wanted} elements, not {given}")
    return node[index] if sizes_of(node[index]) == sizes else op.reshape(node[index], sizes)


def _bytes(node: Node, index: int, sizes: list[Size], what: str) -> Expr:
    if dtype_of(node[index]) != "uint8":
        raise node.error(f"{what} must be uint8, not {dtype_of(node[index])}")
    return _shaped(node, index, sizes, what)


def _in_pairs(node: Node, data: Expr, rows: int) -> Expr:
    """The compiler keeps in their stored form only integers that hold several elements."""
    stored = node.unchanged(1)
    if not isinstance(stored, Constant):
        return data
    weight = Weight(stored._weight.data, "uint16", (rows, stored.data.size // rows // 2))
    return Constant(weight, stored._name and f"{stored._name}/pairs")


def _activations(node: Node, width: int) -> Expr:
    last = node.ranked(node.floats(node[0]), 1, "A", or_more=True)[-1]
    node.check(last, width, f"the last axis of A must have the size {width}, not {last}")
    return widened(node[0])


def _columns(node: Node, matrix: Expr, chosen: Expr) -> Expr:
    """As `take`, but clamped. It then cannot fail, and so may be computed when the model loads."""

    def looked_up(x: te.Tensor, indices: te.Tensor) -> Any:
        def element(row: PrimExpr, step: PrimExpr) -> PrimExpr:
            return x(row, tir.min(tir.max(indices[step].astype("int64"), 0), x.shape[1] - 1))

        return te.compute([x.shape[0], indices.shape[0]], element)

    return node.te(looked_up, matrix, chosen)


def _order_of_groups(node: Node, steps: int, block: int) -> NDArray[Any] | None:
    """The steps of the sum by their `g_idx`, if that is constant and makes whole blocks of them."""
    [given], blocks = node.ranked(node.indices(node[4]), 1, "g_idx"), -(-steps // block)
    node.check(steps, given, f"g_idx must have {steps} elements", at_most=True)
    message = f"g_idx must be from 0 up to {blocks}"
    if (groups := node.constant(4)) is None:
        node.require(op.logical_and(node[4] >= 0, node[4] < blocks), message)
        return None
    if groups.min() < 0 or groups.max() >= blocks:
        raise node.error(message)
    order = np.argsort(groups[:steps], kind="stable")
    return order if np.array_equal(groups[order], np.arange(steps) // block) else None


@extension("MatMulNBits", inputs=6)
def _matmul_n_bits(
    node: Node, *, K: int, N: int, block_size: int, bits: int = 4, accuracy_level: int = 0
) -> Expr:
    node.choice("weight_prepacked", 0)
    node.one_of("bits", bits, (2, 4, 8))
    require_positive(node, K=K, N=N, block_size=block_size)
    if block_size % 16:
        raise node.error(f"block_size must be a multiple of 16, not {block_size}")
    x, blocks = _activations(node, K), -(-K // block_size)
    if 0 in sizes_of(node[1]):
        result = op.zeros([*sizes_of(node[0])[:-1], N], dtype_of(node.emit(x)))
    else:
        data = _bytes(node, 1, [N, blocks * block_size * bits // 8], "B")
        codes = unpack(node, _in_pairs(node, data, N) if bits == 8 else data, bits, K)
        scales = _shaped(node, 2, [N, blocks], "the scales")
        zeros: Expr | int = 1 << bits - 1
        if node.has(3) and dtype_of(node[3]) == "uint8":
            packed = _shaped(node, 3, [N, -(-blocks * bits // 8)], "the zero points")
            zeros = unpack(node, packed, bits, blocks)
        elif node.has(3):
            zeros = _shaped(node, 3, [N, blocks], "the zero points")
        order = _order_of_groups(node, K, block_size) if node.has(4) else np.arange(K)
        if order is None:
            scales, block_size = _columns(node, scales, node[4]), 1
            zeros = zeros if isinstance(zeros, int) else _columns(node, zeros, node[4])
        elif (np.diff(order) < 0).any():
            x, codes = op.take(x, const(order), -1), _columns(node, codes, const(order))
        permission = {"int8_activations": True} if accuracy_level == _INT8_ACTIVATIONS else {}
        result = op.linear(
            x, dequantize_blocks(node, codes, scales, zeros, 1, block_size, **permission)
        )
    if node.has(5):
        node.check_shape(node[5], [N], "the bias")
        result = result + widened(node[5])
    return narrowed(result, node[0])


@extension("MatMulBnb4", inputs=3)
def _matmul_bnb4(
    node: Node,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    transB: int = 1,
    training_mode: int = 0,
) -> Expr:
    """Its blocks run on from row to row, and a byte has its first code in the high half."""
    require_positive(node, K=K, N=N, block_size=block_size)
    codebook = const(_CODEBOOKS[node.one_of("quant_type", quant_type, (0, 1))], "float32")
    has_rows = K % block_size == 0 and K % 2 == 0
    rows, length = (N, K) if has_rows else (1, N * K)

    def decode(data: te.Tensor, scales: te.Tensor, values: te.Tensor) -> Any:
        def element(n: PrimExpr, k: PrimExpr) -> PrimExpr:
            row, at = (n, k) if has_rows else (0, n * K + k)
            code = field(data[row, at // 2], at + 1, 4).astype("int64")
            return values(code) * scales(row, at // block_size).astype("float32")

        return te.compute([N, K], element, "values")

    data = _bytes(node, 1, [rows, (length + 1) // 2], "B")
    scales = _shaped(node, 2, [rows, -(-length // block_size)], "absmax")
    weight = node.te(decode, data, scales, codebook)
    x = _activations(node, K if transB else N)
    return narrowed(op.linear(x, weight) if transB else op.matmul(x, weight), node[0])


@extension("GatherBlockQuantized", inputs=4)
def _gather(
    node: Node,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Expr:
    """It decodes only what it gathers. An index that is out of range gives zeros."""
    sizes, element = list(node.ranked(node[0], 1, "the data", or_more=True)), node._narrow(0)
    gathered, blocked = node.axes([gather_axis, quantize_axis], len(sizes))
    if element is None:
        if dtype_of(node[0]) != "uint8" or blocked != len(sizes) - 1 or gathered == blocked:
            raise node.error("the data must be narrow, or bytes with blocks along the last axis")
        sizes[-1] *= 8 // node.one_of("bits", bits, (2, 4, 8))
    if isinstance(element, Float) and block_size == 0 and isinstance(whole := sizes[blocked], int):
        block_size = max(whole, 1)
    require_positive(node, block_size=block_size)
    blocks = blocks_of(sizes, blocked, block_size)
    if not isinstance(element, Float):
        node.check_shape(node[2], blocks, "the scales")
    if node.has(3):
        packed = [*blocks[:-1], (blocks[-1] * bits + 7) // 8]
        node.check_shape(node[3], blocks if element else packed, "the zero points")

    indices, count = node.cast(node.indices(node[1]), "int64"), size_as_tensor(sizes[gathered])
    is_inside = node.emit(op.logical_and(indices >= -count, indices < count))
    safe = node.emit(op.where(is_inside, op.where(indices < 0, indices + count, indices), 0))
    owners = safe // block_size if gathered == blocked else safe
    codes: Expr = op.take(node[0], safe, gathered)
    scales = op.take(op.broadcast_to(node[2], blocks), owners, gathered)
    zeros: Expr | int = 0 if element else 1 << bits - 1
    if node.has(3):
        zeros = op.take(node[3], owners, gathered)
        zeros = zeros if element else unpack(node, zeros, bits, blocks[-1])
    codes = codes if element else unpack(node, codes, bits, sizes[-1])
    if gathered == blocked:
        values = dequantize_blocks(node, codes, scales, zeros, 0, 1)
    else:
        axis = blocked + (len(sizes_of(indices)) - 1) * (blocked > gathered)
        values = dequantize_blocks(node, codes, scales, zeros, axis, block_size)
    is_kept = op.reshape(is_inside, [*sizes_of(indices), *[1] * (len(sizes) - 1 - gathered)])
    return node.cast(op.where(is_kept, values, 0), dtype_of(node[2]))
