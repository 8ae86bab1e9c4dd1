"""Writing to an input only what the program changes.

PyTorch traces `cache[0][:, at] = new` as a whole new value of the cache:

    select_scatter(cache, index_put(select(cache, 0, 0), [None, at], new), 0, 0)

Such a nest becomes one kernel that stores into the caller's buffer. That is right whoever reads the
old value later, since `to_tensor` acts as a copy, and is one only then.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from ...ir.prim_expr import PrimExpr, Size, as_expr
from ...relax import Expr, Var, op
from ...relax.op.definition import Loops, Steps, sizes_of
from ...relax.op.indexing import common_shape, from_start, slice_bound, unflattened
from .graph import Scope, arranged
from .tensors import inverse, permuted

aten = torch.ops.aten

#: From a position in a view to that in what it is a view of.
type _Placing = Callable[[list[PrimExpr]], list[PrimExpr]]

_PARTS: dict[Any, Any] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
}
_RESHAPES = (aten.view.default, aten.unsqueeze.default, aten.squeeze.dim, aten.squeeze.dims)
_SAME = (aten.alias.default, aten.clone.default)


def _behind_copies(node: Any) -> Any:
    return _behind_copies(node.args[0]) if node.target in _SAME else node


def _arguments(node: fx.Node) -> list[Any]:
    return arranged(node)[0]


def _stores_by_integers(node: fx.Node) -> bool:
    """Sums stay with the converter, which takes them in a wider type."""
    if node.target is not aten.index_put.default:
        return False
    _, indices, _, accumulates = _arguments(node)
    dtypes = {index.meta["val"].dtype for index in indices if index is not None}
    return not accumulates and dtypes <= {torch.int32, torch.int64}


def _undoes(node: fx.Node, view: fx.Node) -> bool:
    """Whether `node` puts a changed `view` back into what that is a view of."""
    if node.target in _PARTS:
        base, _, *place = _arguments(node)
        return view.target is _PARTS[node.target] and _arguments(view) == [base, *place]
    if node.target is view.target is aten.permute.default:
        return inverse(_order(node)) == _order(view)
    if node.target not in _RESHAPES or view.target not in _RESHAPES:
        return False
    sizes = (each.meta["val"].shape for each in (node, view.all_input_nodes[0]))
    return bool(statically_known_true(sym_eq(*sizes)))


def _order(permutation: fx.Node) -> list[int]:
    axes = _arguments(permutation)[1]
    return [axis % len(axes) for axis in axes]


def _as_update(node: fx.Node) -> tuple[fx.Node, list[fx.Node]] | None:
    """The old value that `node` changes a part of, and the views of it down to the last update."""
    node = _behind_copies(node)
    if _stores_by_integers(node):
        return _behind_copies(node.args[0]), [node]
    if node.target not in (*_PARTS, *_RESHAPES, aten.permute.default):
        return None
    inner = _as_update(_arguments(node)[node.target in _PARTS])
    if inner and _undoes(node, inner[0]):
        return _behind_copies(inner[0].args[0]), [inner[0], *inner[1]]
    return (_behind_copies(node.args[0]), [node]) if node.target in _PARTS else None


def _regrouped(at: list[PrimExpr], own: Sequence[Size], others: Sequence[Size]) -> list[PrimExpr]:
    flat = as_expr(0).astype("int64")
    for index, size in zip(at, own, strict=True):
        flat = flat * size + index
    return unflattened(flat, others)


def _put(
    s: Steps,
    kernel: Loops,
    sizes: Sequence[Size],
    indices: Sequence[Expr | None],
    values: Expr,
    store: Callable[[list[PrimExpr], PrimExpr], None],
) -> None:
    """As in `x[indices] = values`. Of equal positions the last one counts."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    common = common_shape(s, *map(sizes_of, given.values()))
    chosen = {k: kernel.operand("index", op.broadcast_to(x, common)) for k, x in given.items()}
    others = [size for axis, size in enumerate(sizes) if axis not in given]
    # The new axes replace the indexed ones if those are adjacent, and come first otherwise.
    front = min(given) if max(given) - min(given) < len(given) else 0
    shape = [*others[:front], *common, *others[front:]]
    trimmed = op.reshape(values, sizes_of(values)[-len(shape) :] if shape else [])
    source = kernel.operand("values", op.broadcast_to(trimmed, shape))
    with contextlib.ExitStack() as loops:
        outer = [loops.enter_context(kernel.loop(size)) for size in common]
        inner = list(loops.enter_context(kernel.block(*others))) if others else []
        value = source[[*inner[:front], *outer, *inner[front:]]]
        for axis, index in chosen.items():
            inner.insert(axis, from_start(index[outer], sizes[axis]))
        store(inner, value)


class State:
    """An input that is written. `order` has its axes as the buffer has them."""

    def __init__(self, scope: Scope, buffer: Var, order: Sequence[int]) -> None:
        self._scope, self._buffer, self._order = scope, buffer, order

    def read(self) -> Expr:
        return permuted(self._scope.builder.emit(op.to_tensor(self._buffer)), inverse(self._order))

    def follow(self, first: fx.Node, last: fx.Node) -> None:
        """Has the scope write the buffer on the way from the input `first` to its `last` value."""
        updates, node = {}, last
        while update := _as_update(node):
            updates[_behind_copies(node)], node = update[1], update[0]
        if node is not first:
            # Nothing then has to keep the old value, and the new one is still in the cache.
            readers = [user for user in first.users if user.op != "output"]
            self._scope.after(max([last, *readers]), lambda: self._write_whole(last))
            return
        for node, steps in updates.items():
            self._scope.after(node, functools.partial(self._write_part, node, steps))

    def _write_whole(self, node: fx.Node) -> None:
        s = self._scope.steps("write_back")
        kernel = Loops(s)
        values = kernel.operand("value", permuted(self._scope.lookup(node), self._order))
        state = kernel.state("state", self._buffer)
        with kernel.block(*state.shape) as at:
            state[at] = values[at]
        kernel.run()

    def _placing(self, s: Steps, node: fx.Node) -> _Placing:
        base, *rest = self._scope.resolve(_arguments(node))
        sizes, kind = sizes_of(base), _PARTS.get(node.target, node.target)
        if kind is aten.permute.default:
            return lambda at: [at[axis] for axis in inverse(_order(node))]
        if kind in _RESHAPES:
            return lambda at: _regrouped(at, sizes_of(self._scope.lookup(node)), sizes)
        axis, start, *more = rest[node.target in _PARTS :]
        axis = s.axis(axis, len(sizes))
        if kind is aten.select.int:
            return lambda at: [*at[:axis], from_start(as_expr(start), sizes[axis]), *at[axis:]]
        first = slice_bound(0 if start is None else start, sizes[axis])
        return lambda at: [*at[:axis], first + at[axis] * more[-1], *at[axis + 1 :]]

    def _write_part(self, node: fx.Node, steps: list[fx.Node]) -> None:
        s = self._scope.steps("write_part")
        *views, last = steps
        placings = [self._placing(s, view) for view in views]
        kernel = Loops(s)
        state = kernel.state("state", self._buffer)

        def store(at: list[PrimExpr], value: PrimExpr) -> None:
            for placing in reversed(placings):
                at = placing(at)
            state[[at[axis] for axis in self._order]] = value.astype(state.dtype)

        base, *rest = self._scope.resolve(_arguments(last))
        if last.target in _PARTS:
            placings.append(self._placing(s, last))
            values = kernel.operand("values", rest[0])
            with kernel.block(*values.shape) as at:
                store(list(at), values[at])
        else:
            _put(s, kernel, sizes_of(base), rest[0], rest[1], store)
        kernel.run()
        self._scope.replace(node, self.read())
