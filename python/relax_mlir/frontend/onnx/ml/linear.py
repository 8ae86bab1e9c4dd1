"""Linear models and support vector machines."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .... import tir
from ....relax import Expr, Var, const, op
from ....relax.op.definition import Loops, sizes_of
from ..node import Node
from .scores import (
    class_labels,
    converts_ml,
    for_both_classes,
    label_of,
    matrix,
    post_transform,
    samples,
    table,
    transformed,
)


def _affine(node: Node, count: int) -> Var:
    scores = op.linear(samples(node), const(matrix(node, "coefficients", count)))
    intercepts = table(node, "intercepts", "float32")
    return node.emit(scores + const(intercepts) if intercepts.size else scores)


@converts_ml("LinearRegressor")
def _linear_regressor(node: Node) -> Expr:
    return transformed(node, _affine(node, node.attribute("targets", 1)), post_transform(node))


@converts_ml("LinearClassifier")
def _linear_classifier(node: Node) -> list[Expr]:
    # It tells how the model was trained.
    node.attribute("multi_class")
    labels, name = class_labels(node, "classlabels_ints"), post_transform(node)
    scores = _affine(node, count := table(node, "intercepts").size or labels.size)
    if (count, labels.size) == (1, 2):
        label = label_of(labels, op.flatten(scores) > 0)
        return [label, for_both_classes(node, scores, name, is_probability=True)]
    if count != labels.size:
        raise node.error(f"there are {labels.size} classes, but {count} intercepts")
    return [label_of(labels, op.argmax(scores, 1)), transformed(node, scores, name)]


def _similarities(node: Node, count: int) -> Var:
    """Of each row and each support vector."""
    x, vectors = samples(node), const(matrix(node, "support_vectors", count))
    gamma, offset, degree = [*node.attribute("kernel_params", []), 0.0, 0.0, 0.0][:3]
    match node.choice("kernel_type", "LINEAR", "POLY", "RBF", "SIGMOID"):
        case "RBF":
            node.check(sizes_of(x)[1], vectors.data.shape[1], "the number of features is wrong")
            # Expanding the square would cancel most digits of features that are not centred.
            apart = op.expand_dims(x, 2) - const(vectors.data.T)
            return node.emit(op.exp(op.sum(apart * apart, 1) * -gamma))
        case "POLY":
            return node.emit(op.power(op.linear(x, vectors) * gamma + offset, degree))
        case "SIGMOID":
            return node.emit(op.tanh(op.linear(x, vectors) * gamma + offset))
    return node.emit(op.linear(x, vectors))


def _without_vectors(node: Node, count: int) -> Expr:
    """The coefficients are then those of a linear model."""
    node.unread -= {"kernel_type", "kernel_params", "support_vectors"}
    return op.linear(samples(node), const(matrix(node, "coefficients", count)))


def _biases(node: Node, count: int) -> Expr:
    if (rho := table(node, "rho", "float32")).size < count:
        raise node.error(f"rho needs {count} values, not {rho.size}")
    return const(rho[:count])


@converts_ml("SVMRegressor")
def _svm_regressor(node: Node) -> Expr:
    # ONNX Runtime ignores it.
    post_transform(node)
    if count := node.attribute("n_supports", 0):
        scores = op.linear(_similarities(node, count), const(matrix(node, "coefficients", 1)))
    else:
        scores = _without_vectors(node, 1)
    scores = scores + _biases(node, 1)
    return (
        op.where(scores > 0, const(1.0), const(-1.0)) if node.attribute("one_class", 0) else scores
    )


def _pairwise_weights(
    node: Node, counts: NDArray[Any], pairs: list[tuple[int, int]]
) -> NDArray[Any]:
    """For each pair of classes, a weight on every support vector. The file leaves out the zeros."""
    given, ends = matrix(node, "coefficients", counts.size - 1), [0, *np.cumsum(counts)]
    if given.shape[1] != ends[-1]:
        raise node.error(f"the coefficients do not fit {ends[-1]} support vectors")
    weights = np.zeros((len(pairs), ends[-1]), np.float32)
    for row, (i, j) in zip(weights, pairs, strict=True):
        first, second = slice(ends[i], ends[i + 1]), slice(ends[j], ends[j + 1])
        row[first], row[second] = given[j - 1, first], given[i, second]
    return weights


def _coupled(node: Node, wins: Expr) -> Expr:
    """Each class's probability, from those that class i wins against class j, in `wins[:, i, j]`.

    It is the second method of Wu, Lin and Weng (2004): coordinate descent on p'Qp with p summing
    to 1. It stops where libsvm does, so that the results are those that the model was fitted with.
    """
    wins = node.emit(wins)
    rows, count, _ = sizes_of(wins)
    losses = op.permute_dims(wins, [0, 2, 1])
    diagonal = op.expand_dims(op.sum(losses * losses, 2), 2) * const(
        np.eye(int(count), dtype="float32")
    )
    kernel = Loops(node)
    q = kernel.operand("q", diagonal - wins * losses)
    p = kernel.operand("p", op.full([rows, count], 1 / int(count), "float32"), updated=True)
    with kernel.loop(rows, "row") as row:
        qp, total = kernel.alloc([count], name="qp"), kernel.alloc([], name="total")
        is_done = kernel.alloc([], "bool", "is_done")

        def multiply() -> None:
            total[()] = 0
            with kernel.loop(count, "i") as i:
                qp[i] = 0
                with kernel.loop(count, "j") as j:
                    qp[i] += q[row, i, j] * p[row, j]
                total[()] += p[row, i] * qp[i]

        with kernel.loop(100), kernel.if_(tir.Not(is_done[()])):
            multiply()
            is_done[()] = True
            with kernel.loop(count, "i") as i:
                is_done[()] = is_done[()] & (abs(qp[i] - total[()]) < 0.005 / int(count))
            with kernel.if_(tir.Not(is_done[()])), kernel.loop(count, "k") as k:
                step = kernel.let((total[()] - qp[k]) / q[row, k, k])
                p[row, k] += step
                total[()] = (total[()] + step * (step * q[row, k, k] + 2 * qp[k])) / (
                    (1 + step) * (1 + step)
                )
                with kernel.loop(count, "j") as j:
                    qp[j] = (qp[j] + step * q[row, k, j]) / (1 + step)
                    p[row, j] /= 1 + step
    return kernel.run()


@converts_ml("SVMClassifier")
def _svm_classifier(node: Node) -> list[Expr]:
    labels, name = class_labels(node, "classlabels_ints"), post_transform(node)
    counts = table(node, "vectors_per_class", "int64")
    slopes, offsets = (table(node, name, "float32") for name in ("prob_a", "prob_b"))
    if not counts.any():
        scores = node.emit(_without_vectors(node, labels.size) + _biases(node, 1))
        return [label_of(labels, op.argmax(scores, 1)), transformed(node, scores, name)]
    if counts.size != labels.size or counts.min() < 0:
        raise node.error(f"vectors_per_class does not fit {labels.size} classes")

    biases = _biases(node, math.comb(labels.size, 2))
    pairs = list(itertools.combinations(range(labels.size), 2))
    weights = const(_pairwise_weights(node, counts, pairs))
    scores = node.emit(op.linear(_similarities(node, int(counts.sum())), weights) + biases)
    upper = np.zeros((labels.size, labels.size), np.int64)
    upper[tuple(zip(*pairs, strict=True))] = range(len(pairs))

    def against_each_other(wins: Expr) -> Expr:
        square = node.emit(op.take(wins, const(upper + upper.T), 1))
        return op.triu(square, 1) + op.tril(1 - square, -1)

    votes = op.sum(against_each_other((scores > 0).astype("float32")), 2)
    label = label_of(labels, op.argmax(votes, 1))
    if slopes.size:
        if not slopes.size == offsets.size == len(pairs):
            raise node.error(f"prob_a and prob_b need {len(pairs)} values each")
        wins = op.clip(op.sigmoid(-(scores * const(slopes) + const(offsets))), 1e-7, 1 - 1e-7)
        return [label, transformed(node, _coupled(node, against_each_other(wins)), name)]
    if len(pairs) == 1:
        return [label, for_both_classes(node, scores, name, is_probability=name != "NONE")]
    return [label, transformed(node, scores, name)]
