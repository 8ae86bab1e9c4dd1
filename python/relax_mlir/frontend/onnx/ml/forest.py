"""Evaluating decision trees without a branch that depends on the data.

Each feature becomes an unsigned key in the order of the numbers. The keys form a circle, on which
the NaNs lie between infinity and its negative. So whatever a node compares, and wherever it sends
a NaN, the values that pass are one arc, and a step down the tree is

    slot = children[slot] + (key[feature[slot]] - start[slot] < length[slot])

A leaf has an empty arc and is its own child. Several trees are walked at once, so that the
processor overlaps their loads, and for a block of rows, so that they stay in its cache.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .... import tir
from ....ir.prim_expr import PrimExpr
from ....relax import Expr, Var, const, op
from ....relax.op.definition import Loops, dtype_of, sizes_of
from ..node import Node

type Array = NDArray[Any]

#: In the order of their numbers.
MODES = ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER")
_LEQ, _LT, _GTE, _GT, _EQ, _NEQ, MEMBER = range(len(MODES))
#: The fields of a slot. A leaf has its number in place of a start.
_FEATURE, _START, _LENGTH, _CHILDREN = range(4)
_TREES_AT_ONCE = 8
#: Deeper trees are walked in rounds of a few steps, which end once every tree is at a leaf.
_MOST_BLIND_STEPS, _STEPS_IN_A_ROUND = 10, 3
_COMBINING = {"SUM": (np.add, 0.0), "MIN": (np.minimum, np.inf), "MAX": (np.maximum, -np.inf)}


@dataclass(frozen=True)
class Forest:
    """A reference to branch i is i, and one to leaf i is ~i."""

    roots: Array
    # For each branch.
    features: Array
    modes: Array
    thresholds: Array
    nan_passes: Array
    passed: Array
    failed: Array
    # For each weight.
    leaves: Array
    targets: Array
    weights: Array

    def with_alternatives(self, branches: Array, thresholds: Array) -> "Forest":
        """Each of these branches, of which some are listed twice, also passes that value."""
        order = np.argsort(branches, kind="stable")
        branches, added = branches[order], np.arange(branches.size) + self.modes.size
        is_last = np.append(branches[1:] != branches[:-1], True)[: branches.size]
        failed = self.failed.copy()
        failed[branches[np.roll(is_last, 1)]] = added[np.roll(is_last, 1)]
        return replace(
            self,
            features=np.append(self.features, self.features[branches]),
            modes=np.append(self.modes, np.full(branches.size, _EQ)),
            thresholds=np.append(self.thresholds, thresholds[order]),
            nan_passes=np.append(self.nan_passes, np.zeros(branches.size, bool)),
            passed=np.append(self.passed, self.passed[branches]),
            failed=np.append(failed, np.where(is_last, self.failed[branches], added + 1)),
        )


def _with_one_arc_each(forest: Forest) -> Forest:
    """One value and the NaNs are two arcs, so such a branch tests for the value in a second."""
    both = (forest.modes == _EQ) & forest.nan_passes & ~np.isnan(forest.thresholds)
    only_nan = replace(forest, thresholds=np.where(both, np.nan, forest.thresholds))
    return only_nan.with_alternatives(np.flatnonzero(both), forest.thresholds[both])


def _keys(values: Array) -> Array:
    unsigned, signed = (np.dtype(f"{kind}{values.itemsize}") for kind in "ui")
    signs = (values.view(signed) >> (8 * values.itemsize - 1)).view(unsigned)
    keys: Array = values.view(unsigned) ^ (signs | unsigned.type(1 << (8 * values.itemsize - 1)))
    return keys


def _emit_keys(node: Node, x: Var) -> Expr:
    bits = 8 * np.dtype(dtype_of(x)).itemsize
    signed = node.emit(op.bitcast(x, f"int{bits}"))
    flipped = op.bitwise_or(op.right_shift(signed, bits - 1), -(1 << (bits - 1)))
    return op.bitcast(op.bitwise_xor(signed, flipped), f"uint{bits}")


def _arcs(forest: Forest, dtype: str) -> tuple[Array, Array, Array]:
    """The starts and lengths, and where the arc is of the values that fail instead."""
    modes, exact = forest.modes, forest.thresholds
    with np.errstate(over="ignore"):
        near = exact.astype(dtype)
    lowest, highest = _keys(np.array([-np.inf, np.inf], dtype))
    # The two zeros are equal, and have neighbouring keys.
    first, last = (_keys(np.where(near == 0, np.array(zero, dtype), near)) for zero in (-0.0, 0.0))
    at_least, above = (
        np.where(near >= exact, first, last + 1),
        np.where(near <= exact, last + 1, first),
    )
    start = np.select([modes <= _LT, modes == _GT], [lowest, above], at_least)
    end = np.select([modes == _LT, np.isin(modes, (_GTE, _GT))], [at_least, highest + 1], above)
    start, end = (np.where(np.isnan(exact), lowest, bound) for bound in (start, end))
    # With the NaNs, the arc could be the whole circle. The numbers that fail never are.
    flips, is_low = forest.nan_passes & (modes != _NEQ), (modes <= _LT) | np.isnan(exact)
    other = np.where(is_low, end, lowest), np.where(is_low, highest + 1, start)
    start, end = np.where(flips, other[0], start), np.where(flips, other[1], end)
    return start, end - start, flips | (modes == _NEQ)


def _slots(forest: Forest, dtype: str) -> Array:
    """Those of branch i's children are 2i and 2i + 1. The roots' come last."""
    start, length, is_reversed = _arcs(forest, dtype)
    children = np.stack([forest.failed, forest.passed], 1)
    held = np.append(np.where(is_reversed[:, None], children[:, ::-1], children), forest.roots)
    slots, is_branch = np.zeros((held.size, 4), start.dtype), held >= 0
    slots[~is_branch, _START] = ~held[~is_branch]
    slots[:, _CHILDREN] = np.where(is_branch, 2 * held, np.arange(held.size))
    for field, values in ((_FEATURE, forest.features), (_START, start), (_LENGTH, length)):
        slots[is_branch, field] = values[held[is_branch]]
    return slots


def _depths(node: Node, forest: Forest, lanes: int) -> Array:
    """The most steps in each group of trees."""
    depths, count = np.zeros(forest.roots.size // lanes, np.int64), max(forest.modes.size, 1)
    groups, level = np.arange(forest.roots.size) // lanes, forest.roots
    for depth in range(1, count + 2):
        # Branches may share a child.
        groups, level = np.divmod(np.unique((groups * count + level)[level >= 0]), count)
        if not level.size:
            return depths
        depths[groups] = depth
        groups, level = np.tile(groups, 2), np.append(forest.passed[level], forest.failed[level])
    raise node.error("a tree has a cycle")


def _leaf_values(
    node: Node, forest: Forest, leaves: int, targets: int, how: str
) -> tuple[Array, Array]:
    """The weights of each leaf for some consecutive targets, and the first of those."""
    first, last = np.full(leaves, targets), np.zeros(leaves, np.int64)
    np.minimum.at(first, forest.leaves, forest.targets)
    np.maximum.at(last, forest.leaves, forest.targets)
    width = max(int((last - first).max()) + 1, 1)
    if leaves * width * forest.weights.itemsize > 2**31:
        raise node.error(f"{leaves} leaves with {width} targets each would take over 2 GiB")
    first, (combine, nothing) = np.minimum(first, targets - width), _COMBINING[how]
    values = np.full((leaves, width), nothing, forest.weights.dtype)
    combine.at(values, (forest.leaves, forest.targets - first[forest.leaves]), forest.weights)
    return values, first.astype(np.uint32)


def _walk(
    kernel: Loops, slots: tir.Buffer, key_of: Any, at: tir.Buffer, steps: PrimExpr, is_deep: bool
) -> None:
    """Moves each slot in `at` down to a leaf."""
    lanes = range(int(at.shape[0]))

    def step() -> None:
        for lane in lanes:
            slot = kernel.let(at[lane].astype("int64"))
            key = key_of(slots[slot, _FEATURE].astype("int64"))
            is_inside = key - slots[slot, _START] < slots[slot, _LENGTH]
            at[lane] = slots[slot, _CHILDREN] + is_inside.astype(at.dtype)

    if not is_deep:
        with kernel.loop(steps, "step"):
            step()
        return
    is_done = kernel.alloc([], "bool", "is_done")
    with (
        kernel.loop(tir.ceildiv(steps, _STEPS_IN_A_ROUND), "round"),
        kernel.if_(tir.Not(is_done[()])),
    ):
        with kernel.loop(_STEPS_IN_A_ROUND, "step"):
            step()
        is_done[()] = tir.all(*(slots[at[k].astype("int64"), _CHILDREN] == at[k] for k in lanes))


def evaluate(node: Node, x: Var, forest: Forest, targets: int, how: str) -> Expr:
    """For each row and target, the "SUM", "MIN" or "MAX" of the trees' weights, in their order."""
    (rows, features), dtype = sizes_of(x), dtype_of(x)
    used = int(forest.features.max(initial=0)) + 1
    node.check(used, features, f"the trees need {used} features", at_most=True)
    references = np.concatenate([forest.roots, forest.passed, forest.failed, ~forest.leaves])
    # The last group is filled with trees that are one leaf without weights.
    lanes, spare = min(forest.roots.size, _TREES_AT_ONCE), ~min(int(references.min()), -1) + 1
    roots = np.append(forest.roots, np.full(-forest.roots.size % lanes, ~spare))
    forest = _with_one_arc_each(replace(forest, roots=roots, weights=forest.weights.astype(dtype)))
    weights, firsts = _leaf_values(node, forest, spare + 1, targets, how)
    group_depths, nothing = _depths(node, forest, lanes), _COMBINING[how][1]

    kernel = Loops(node)
    keys = kernel.operand("keys", _emit_keys(node, x))
    slots = kernel.operand("slots", const(_slots(forest, dtype)))
    depths = kernel.operand("depths", const(group_depths))
    values = kernel.operand("values", const(weights))
    first = kernel.operand("first_targets", const(firsts)) if weights.shape[1] < targets else None
    totals = kernel.operand("totals", op.full([rows, targets], nothing, dtype), updated=True)
    combine = {"SUM": PrimExpr.__add__, "MIN": tir.min, "MAX": tir.max}[how]
    block = tir.min(tir.max(rows // 16, 32), 512)
    with (
        kernel.loop(tir.ceildiv(rows, block), "block", parallel=True) as index,
        kernel.loop(group_depths.size, "group") as group,
        kernel.loop(tir.min(block, rows - index * block), "row") as offset,
    ):
        row, at = kernel.let(index * block + offset), kernel.alloc([lanes], keys.dtype, "at")
        for lane in range(lanes):
            at[lane] = (2 * forest.modes.size + group * lanes + lane).astype(at.dtype)
        is_deep = group_depths.max() > _MOST_BLIND_STEPS
        _walk(kernel, slots, lambda feature: keys[row, feature], at, depths[group], is_deep)
        for lane in range(lanes):
            leaf = kernel.let(slots[at[lane].astype("int64"), _START].astype("int64"))
            start = 0 if first is None else kernel.let(first[leaf].astype("int64"))
            with kernel.loop(weights.shape[1], "target") as k:
                totals[row, start + k] = combine(totals[row, start + k], values[leaf, k])
    result = kernel.run()
    return result if how == "SUM" else op.where(op.equal(result, nothing), 0, result)
