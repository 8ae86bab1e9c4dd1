"""Recurrent layers. The input's share of every step is one product, ahead of the loop."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...ir.prim_expr import PrimExpr, Size
from ...relax import Expr, Var, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import dtype_of, narrowed, sizes_of, widened, working_dtype
from .loops import run_steps
from .node import Node, converts

type _Activation = Callable[[Expr], Expr]
#: The product of an input with one of the matrices, plus a bias.
type Layer = Callable[[Expr, Expr], Expr]

#: Each function of `x`, then the defaults of the `alpha` and `beta` that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Expr], Sequence[float]]] = {
    "affine": (lambda x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "elu": (op.nn.elu, (1.0,)),
    "hardsigmoid": (lambda x, alpha, beta: op.clip(x * alpha + beta, 0, 1), (0.2, 0.5)),
    "leakyrelu": (op.nn.leakyrelu, (0.01,)),
    "relu": (op.nn.relu, ()),
    "scaledtanh": (lambda x, alpha, beta: op.tanh(x * beta) * alpha, (1.0, 1.0)),
    "sigmoid": (op.sigmoid, ()),
    "softplus": (op.nn.softplus, ()),
    "softsign": (lambda x: x / (1 + op.abs(x)), ()),
    "tanh": (op.tanh, ()),
    "thresholdedrelu": (lambda x, alpha: op.where(x > alpha, x, 0), (1.0,)),
}


def _activations(node: Node, defaults: list[str], directions: int) -> Iterator[_Activation]:
    given = [name.decode(errors="replace").lower() for name in node.attribute("activations", [])]
    if given and len(given) < len(defaults) * directions:
        raise node.error(f"needs {len(defaults) * directions} activations, not {len(given)}")
    supplies = [iter(node.attribute(f"activation_{name}", [])) for name in ("alpha", "beta")]

    def bound(name: str) -> _Activation:
        function, usual = _ACTIVATIONS[node.one_of("activations", name, _ACTIVATIONS)]
        parameters = [next(supply, value) for supply, value in zip(supplies, usual, strict=False)]
        return lambda x: function(x, *parameters)

    return map(bound, given or defaults * directions)


@dataclass
class Direction:
    node: Node
    index: int
    hidden: Size
    functions: list[_Activation]
    #: Of the matrices W and R.
    gate_axis: ClassVar[int] = 1

    def layer(self, position: int) -> Layer:
        weight = self.own(position)
        return lambda x, bias: op.linear(x, weight, bias)

    def own(self, position: int) -> Var:
        """This direction's part of a weight."""
        part = op.strided_slice(self.node[position], [0], [self.index], [self.index + 1])
        return self.node.emit(widened(self.node.emit(op.squeeze(part, 0))))

    def gates(self, x: Expr, first: int, count: int = 1, axis: int = -1) -> Expr:
        return op.strided_slice(x, [axis], [first * self.hidden], [(first + count) * self.hidden])

    def activate(self, which: int, x: Expr) -> Expr:
        limit = self.node.attribute("clip")
        return self.functions[which](x if limit is None else op.clip(x, -limit, limit))


#: From the input's share of the gates and the states, the next states. The first is the output.
type _Cell = Callable[[Expr, list[Var]], list[Expr]]


def _plain_cell(d: Direction, bias: Expr) -> _Cell:
    layer = d.layer(2)
    return lambda x, states: [d.activate(0, x + layer(states[0], bias))]


def _gru_cell(d: Direction, bias: Expr) -> _Cell:
    weight, is_linear_first = d.own(2), d.node.attribute("linear_before_reset", 0)

    def recurrent(h: Expr, first: int, count: int) -> Expr:
        return op.linear(h, d.gates(weight, first, count, axis=0), d.gates(bias, first, count))

    def cell(x: Expr, states: list[Var]) -> list[Expr]:
        [h] = states
        both = d.node.emit(d.activate(0, d.gates(x, 0, 2) + recurrent(h, 0, 2)))
        update, reset = d.gates(both, 0), d.gates(both, 1)
        past = reset * recurrent(h, 2, 1) if is_linear_first else recurrent(reset * h, 2, 1)
        return [(1 - update) * d.activate(1, d.gates(x, 2) + past) + update * h]

    return cell


def _lstm_cell(d: Direction, bias: Expr) -> _Cell:
    node, layer = d.node, d.layer(2)
    is_coupled, peepholes = node.attribute("input_forget", 0), d.own(7) if node.has(7) else None

    def cell(x: Expr, states: list[Var]) -> list[Expr]:
        h, c = states
        sums = node.emit(x + layer(h, bias))

        def gate(k: int, seen: Expr) -> Expr:
            total = d.gates(sums, k)
            return d.activate(
                0, total if peepholes is None else total + d.gates(peepholes, k) * seen
            )

        admitted = gate(0, c)
        retained = 1 - admitted if is_coupled else gate(2, c)
        memory = node.emit(retained * c + admitted * d.activate(1, d.gates(sums, 3)))
        return [gate(1, memory) * d.functions[2](memory), memory]

    return cell


#: The cell, the numbers of gates and of states, and the default activations.
_KINDS = {
    "RNN": (_plain_cell, 1, 1, ["tanh"]),
    "GRU": (_gru_cell, 3, 1, ["sigmoid", "tanh"]),
    "LSTM": (_lstm_cell, 4, 2, ["sigmoid", "tanh", "tanh"]),
}


def _run_direction(
    kind: str, d: Direction, x: Expr, inits: list[Expr], backward: bool
) -> list[Expr]:
    """The outputs of all steps, then the last states."""
    node, (make_cell, gates, _, _) = d.node, _KINDS[kind]
    length, batch, _ = sizes_of(x)
    biases = d.own(3) if node.has(3) else op.zeros([2 * gates * d.hidden], dtype_of(x))
    shares = node.emit(d.layer(1)(x, d.gates(biases, 0, gates)))
    cell = make_cell(d, node.emit(d.gates(biases, gates, gates)))
    lengths = node.optional(4)

    def step(index: Var, states: list[Var]) -> tuple[Sequence[Expr], list[Expr]]:
        time = node.emit(size_as_tensor(length - 1) - index if backward else index)
        updated = [node.emit(state) for state in cell(node.emit(op.take(shares, time, 0)), states)]
        if lengths is None:
            return updated, [updated[0]]
        is_live = node.emit(time < op.reshape(lengths.astype("int64"), [batch, 1]))
        held = [op.where(is_live, new, old) for new, old in zip(updated, states, strict=True)]
        return held, [op.where(is_live, updated[0], 0)]

    finals, [outputs] = run_steps(node, length, inits, step)
    return [op.flip(outputs, 0) if backward else outputs, *finals]


@converts(*_KINDS, loops=True)
def _recurrent(node: Node) -> list[Expr]:
    return recurrent_layer(node, node.op_type, Direction)


def recurrent_layer(node: Node, kind: str, direction_type: type[Direction]) -> list[Expr]:
    (_, gates, states, defaults), axis = _KINDS[kind], direction_type.gate_axis
    node.attribute("output_sequence")
    direction = node.choice("direction", "forward", "reverse", "bidirectional")
    count, batch_first = 1 + (direction == "bidirectional"), node.choice("layout", 0, 1)

    def time_first(index: int) -> Var:
        node.ranked(node.floats(node[index]), 3, f"input {index}")
        x = node.emit(op.permute_dims(node[index], [1, 0, 2])) if batch_first else node[index]
        return node.emit(widened(x))

    x = time_first(0)
    _, batch, features = sizes_of(x)
    hidden = node.attribute("hidden_size", node.ranked(node[2], 3, "R")[3 - axis])
    if not isinstance(hidden, PrimExpr) and not (isinstance(hidden, int) and 0 <= hidden < 2**31):
        raise node.error(f"hidden_size={hidden!r} is not supported")
    widths = {1: [gates * hidden, features], 2: [gates * hidden, hidden]}
    widths = {index: sizes if axis == 1 else sizes[::-1] for index, sizes in widths.items()}
    for index, sizes in (widths | {3: [2 * gates * hidden], 7: [3 * hidden]}).items():
        if node.has(index):
            node.check_shape(node[index], [count, *sizes], f"input {index}")
    zeros = node.emit(op.zeros([count, batch, hidden], working_dtype(dtype_of(x))))
    inits = [time_first(5 + k) if node.has(5 + k) else zeros for k in range(states)]
    for init in inits:
        node.check_shape(init, sizes_of(zeros), "an initial state")

    functions, runs = _activations(node, defaults, count), []
    for index in range(count):
        own = direction_type(node, index, hidden, [next(functions) for _ in defaults])
        starts = [
            op.reshape(op.strided_slice(v, [0], [index], [index + 1]), [batch, hidden])
            for v in inits
        ]
        runs.append(_run_direction(kind, own, x, starts, index == 1 or direction == "reverse"))
    outputs, *finals = zip(*runs, strict=True)
    steps = op.stack(outputs, 1)
    results = [op.permute_dims(steps, [2, 0, 1, 3]) if batch_first else steps]
    results += [op.stack(state, batch_first) for state in finals]
    return [narrowed(result, node[0]) for result in results]
