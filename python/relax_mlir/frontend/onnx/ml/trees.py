"""Tree ensembles, in the forms of opsets 1 and 5."""

from dataclasses import replace

import numpy as np

from ....relax import Expr, Var, const, op
from ....relax.op.definition import dtype_of
from ..node import Node
from .forest import MEMBER, MODES, Array, Forest, evaluate
from .scores import (
    TRANSFORMS,
    class_labels,
    converts_ml,
    for_both_classes,
    label_of,
    post_transform,
    samples,
    table,
    transformed,
)

#: In the order of their numbers.
_AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")
_LEAF = -1
_MODE_NUMBERS = {f"BRANCH_{name}".encode(): k for k, name in enumerate(MODES[:MEMBER])} | {
    b"LEAF": _LEAF
}


def _columns(node: Node, count: int, *names: str, dtype: str = "int64") -> list[Array]:
    columns = [table(node, name, dtype) for name in names]
    for name, column in zip(names, columns, strict=True):
        if column.size != count:
            raise node.error(f"{name} needs {count} values, not {column.size}")
    return columns


def _nan_passes(node: Node, count: int) -> Array:
    # A hint for speed.
    table(node, "nodes_hitrates")
    name = "nodes_missing_value_tracks_true"
    return (
        _columns(node, count, name, dtype="bool")[0]
        if node.attribute(name)
        else np.zeros(count, bool)
    )


def _require_below(node: Node, values: Array, limit: int, what: str) -> None:
    if (wrong := values[(values < 0) | (values >= limit)]).size:
        raise node.error(f"there is no {what} {wrong[0]}")


def _listed_forest(node: Node, stem: str) -> Forest:
    """From one list of branches and leaves, each with the ids of its tree and of itself."""
    names = node.attribute("nodes_modes", [])
    for name in set(names) - set(_MODE_NUMBERS):
        raise node.error(f"the mode {name.decode(errors='replace')!r} is not supported")
    modes = np.array([_MODE_NUMBERS[name] for name in names], np.int64)
    if not modes.size:
        raise node.error("there are no trees")
    fields = ("treeids", "nodeids", "featureids", "truenodeids", "falsenodeids")
    trees, ids, features, passed, failed = _columns(
        node, modes.size, *(f"nodes_{f}" for f in fields)
    )
    [thresholds] = _columns(node, modes.size, "nodes_values", dtype="float64")
    weights = table(node, f"{stem}_weights", "float64")
    *owners, targets = _columns(
        node, weights.size, f"{stem}_treeids", f"{stem}_nodeids", f"{stem}_ids"
    )

    is_branch = modes != _LEAF
    references = np.where(is_branch, np.cumsum(is_branch) - 1, -np.cumsum(~is_branch))
    order = np.argsort(keys := (trees << 32) + ids)

    def find(tree: Array, id_: Array) -> Array:
        found = order[
            np.searchsorted(keys, (tree << 32) + id_, sorter=order).clip(max=keys.size - 1)
        ]
        for wrong in np.flatnonzero((trees[found] != tree) | (ids[found] != id_))[:1]:
            raise node.error(f"tree {tree[wrong]} has no node {id_[wrong]}")
        result: Array = references[found]
        return result

    # Weights on branches are never reached.
    is_reached = (holders := find(*owners)) < 0
    return Forest(
        references[np.sort(np.unique(trees, return_index=True)[1])],
        *(x[is_branch] for x in (features, modes, thresholds, _nan_passes(node, modes.size))),
        *(find(trees[is_branch], children[is_branch]) for children in (passed, failed)),
        *(x[is_reached] for x in (~holders, targets, weights)),
    )


def _indexed_forest(node: Node) -> Forest:
    """From a list of branches and one of leaves, which are known by their positions."""
    modes, weights = table(node, "nodes_modes", "int64"), table(node, "leaf_weights", "float64")
    _require_below(node, modes, len(MODES), "mode")
    [features] = _columns(node, modes.size, "nodes_featureids")
    [thresholds] = _columns(node, modes.size, "nodes_splits", dtype="float64")
    [targets] = _columns(node, weights.size, "leaf_targetids")
    _require_below(node, roots := table(node, "tree_roots", "int64"), modes.size, "branch")
    if not roots.size:
        raise node.error("there are no trees")

    def children(side: str) -> Array:
        ids, is_leaf = _columns(node, modes.size, f"nodes_{side}nodeids", f"nodes_{side}leafs")
        _require_below(node, ids[is_leaf == 0], modes.size, "branch")
        _require_below(node, ids[is_leaf != 0], weights.size, "leaf")
        return np.where(is_leaf, ~ids, ids)

    branches = features, modes, thresholds, _nan_passes(node, modes.size)
    forest = Forest(
        roots,
        *branches,
        children("true"),
        children("false"),
        np.arange(weights.size),
        targets,
        weights,
    )
    # A NaN ends each set.
    members, sets = table(node, "membership_values", "float64"), np.flatnonzero(modes == MEMBER)
    owners, members = np.cumsum(np.isnan(members))[~np.isnan(members)], members[~np.isnan(members)]
    _require_below(node, owners, sets.size, "branch for the set")
    # Each tests for nothing but NaN itself, and then for its members one by one.
    forest = replace(
        forest,
        modes=np.where(modes == MEMBER, MODES.index("EQ"), modes),
        thresholds=np.where(modes == MEMBER, np.nan, thresholds),
    )
    return forest.with_alternatives(sets[owners], members)


def _scores(node: Node, forest: Forest, targets: int, aggregate: str) -> Var:
    if targets < 1:
        raise node.error(f"n_targets must be positive, not {targets}")
    _require_below(node, forest.targets, targets, "target")
    _require_below(node, forest.features, 2**31, "feature")
    x = samples(node, "float64" if dtype_of(node[0]) == "float64" else "float32")
    totals = evaluate(node, x, forest, targets, aggregate.replace("AVERAGE", "SUM"))
    return node.emit(totals / forest.roots.size if aggregate == "AVERAGE" else totals)


def _with_base(node: Node, scores: Var, base: Array) -> Var:
    return node.emit(scores + const(base.astype(dtype_of(scores)))) if base.any() else scores


@converts_ml("TreeEnsemble")
def _ensemble(node: Node) -> Expr:
    aggregate = _AGGREGATES[node.choice("aggregate_function", 1, 0, 2, 3)]
    scores = _scores(node, _indexed_forest(node), node.attribute("n_targets", 1), aggregate)
    name = TRANSFORMS[node.choice("post_transform", *range(len(TRANSFORMS)))]
    return node.cast(transformed(node, scores, name), dtype_of(node[0]))


@converts_ml("TreeEnsembleRegressor")
def _regressor(node: Node) -> Expr:
    aggregate = node.choice("aggregate_function", "SUM", "AVERAGE", "MIN", "MAX")
    scores = _scores(
        node, _listed_forest(node, "target"), node.attribute("n_targets", 1), aggregate
    )
    scores = _with_base(node, scores, table(node, "base_values"))
    return node.cast(transformed(node, scores, post_transform(node)), "float32")


@converts_ml("TreeEnsembleClassifier")
def _classifier(node: Node) -> list[Expr]:
    labels, name = class_labels(node, "classlabels_int64s"), post_transform(node)
    forest, base = _listed_forest(node, "class"), table(node, "base_values")
    if labels.size != 2 or forest.targets.any():
        base = np.pad(base, (0, max(labels.size - base.size, 0)))
        scores = _with_base(node, _scores(node, forest, labels.size, "SUM"), base)
        results = node.cast(transformed(node, scores, name), "float32")
        return [label_of(labels, op.argmax(scores, 1)), results]
    # Converters give the score of the second of two classes the id 0.
    score = _scores(node, forest, 1, "SUM")
    score, is_probability = _with_base(node, score, base[-1:]), bool((forest.weights >= 0).all())
    label = label_of(labels, op.flatten(score) > (0.5 if is_probability else 0))
    return [
        label,
        node.cast(for_both_classes(node, score, name, is_probability=is_probability), "float32"),
    ]
