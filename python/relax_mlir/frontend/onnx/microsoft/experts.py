"""Mixtures of experts. A loop gives each expert the tokens that chose it, and no others."""

import functools
import math
from collections.abc import Callable, Sequence

from ....relax import Expr, Var, op
from ....relax.op.definition import dtype_of, narrowed, sizes_of, widened
from ....relax.op.search import flat_nonzero
from ..loops import run_steps
from ..node import Node
from ..packing import dequantize_blocks, unpack
from .extension import extension, refuse_inputs, require_positive

_ACTIVATIONS: dict[str, Callable[[Expr], Expr]] = {
    "gelu": op.nn.gelu_tanh,
    "identity": lambda x: x,
    "relu": op.nn.relu,
    "silu": op.nn.silu,
}

#: From an expert's number and some tokens, their product with one of its matrices, and its bias.
type _Layer = Callable[[Var, Var], Expr]


def _own(node: Node, x: Expr, expert: Var) -> Var:
    return node.emit(op.take(x, expert, 0))


def _plain_layer(node: Node, index: int) -> _Layer:
    weights, biases = node[index], node.optional(index + 1)
    node.ranked(weights, 3, f"input {index}")

    def layer(expert: Var, x: Var) -> Expr:
        bias = None if biases is None else widened(_own(node, biases, expert))
        return op.linear(x, widened(_own(node, weights, expert)), bias)

    return layer


def _packed_layer(node: Node, index: int, zero_index: int, bits: int) -> _Layer:
    """Each row has one scale, or one for each block."""
    data, scales, biases, zeros = (
        node[index],
        node[index + 1],
        *map(node.optional, (index + 2, zero_index)),
    )
    experts, rows, length = node.ranked(data, 3, f"input {index}")
    steps = length * 8 // node.one_of("expert_weight_bits", bits, (2, 4, 8))
    has_blocks = len(sizes_of(scales)) == 3
    blocks = sizes_of(scales)[2] if has_blocks else 1
    if dtype_of(data) != "uint8" or not isinstance(steps * blocks, int) or steps % max(blocks, 1):
        raise node.error(f"input {index} must be bytes, of a fixed size that its scales divide")
    node.check_shape(scales, [experts, rows, *[blocks] * has_blocks], "the scales")

    def layer(expert: Var, x: Var) -> Expr:
        scale = op.reshape(_own(node, scales, expert), [rows, blocks])
        zero: Expr | int = 1 << bits - 1
        if zeros is not None:
            unpacked = unpack(node, _own(node, zeros, expert), bits, blocks if has_blocks else rows)
            zero = op.reshape(unpacked, [rows, blocks])
        codes = unpack(node, _own(node, data, expert), bits, steps)
        weight = dequantize_blocks(node, codes, scale, zero, 1, steps // max(blocks, 1))
        return op.linear(x, weight, None if biases is None else widened(_own(node, biases, expert)))

    return layer


def _swiglu(x: Expr, alpha: float, beta: float, limit: float) -> Expr:
    """Gates and values alternate."""
    gate, value = (op.strided_slice(x, [1], [first], [2**62], [2]) for first in range(2))
    gate = op.minimum(gate, limit)
    return gate * op.sigmoid(gate * alpha) * (op.clip(value, -limit, limit) + beta)


def _mixed(node: Node, shares: Expr, chosen: Expr, expert: Callable[[Var, Var], Expr]) -> Expr:
    """`shares` and `chosen` have a row for each token, and a column for each of its choices."""
    sizes, (tokens, count) = sizes_of(node[0]), sizes_of(chosen := node.emit(chosen))
    x = node.emit(op.reshape(widened(node[0]), [tokens, sizes[-1]]))
    weights = node.emit(op.reshape(shares, [tokens * count, 1]))

    def step(index: Var, totals: list[Var]) -> tuple[Sequence[Expr], list[Expr]]:
        choices = node.emit(flat_nonzero(node, node.emit(op.equal(chosen, index))))
        rows = node.emit(choices // count)
        result = expert(index, node.emit(op.take(x, rows, 0))) * op.take(weights, choices, 0)
        return [op.scatter_nd(totals[0], op.expand_dims(rows, 1), result, "add")], []

    [total], _ = run_steps(node, sizes_of(node[1])[1], [op.zeros_like(x)], step)
    return narrowed(op.reshape(total, sizes), node[0])


@extension("MoE", "QMoE", inputs=13, loops=True)
def _experts(
    node: Node,
    *,
    k: int = 1,
    normalize_routing_weights: int = 0,
    activation_type: str = "relu",
    activation_alpha: float = 1.0,
    activation_beta: float = 0.0,
    swiglu_limit: float = math.inf,
    swiglu_fusion: int = 0,
    expert_weight_bits: int = 4,
    block_size: int = 0,
    accuracy_level: int = 0,
) -> Expr:
    require_positive(node, k=k)
    node.choice("use_sparse_mixer", 0), node.choice("swiglu_limit_after_activation", 0)
    node.choice("quant_type", "int"), node.choice("weights_prepacked", -1, 0)
    if is_packed := node.op_type == "QMoE":
        refuse_inputs(node, 8, 9, 10)
        first, second = (_packed_layer(node, *at, expert_weight_bits) for at in ((2, 11), (5, 12)))
    else:
        refuse_inputs(node, *range(6, 13))
        first, second = _plain_layer(node, 2), _plain_layer(node, 4)
    if node.one_of("activation_type", activation_type, [*_ACTIVATIONS, "swiglu"]) == "swiglu":
        node.one_of("swiglu_fusion", swiglu_fusion, [1])
    activate = _ACTIVATIONS.get(activation_type) or functools.partial(
        _swiglu, alpha=activation_alpha, beta=activation_beta, limit=swiglu_limit
    )

    tokens = math.prod(node.ranked(node.floats(node[0]), 2, "the input", or_more=True)[:-1])
    node.check_shape(node[1], [tokens, sizes_of(node[2])[0]], "router_probs")
    shares, chosen = node.emit(op.topk(op.nn.softmax(widened(node[1])), k, dtype="int64"))
    if normalize_routing_weights or is_packed:
        shares = shares / op.sum(shares, 1, keepdims=True)
    return _mixed(
        node, shares, chosen, lambda e, x: second(e, node.emit(activate(node.emit(first(e, x)))))
    )
