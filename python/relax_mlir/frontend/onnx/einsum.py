"""Einstein summation."""

import functools
import operator
import re
from typing import Any

from ... import te, tir
from ...ir.prim_expr import PrimExpr, Size, binary
from ...ir.sizes import simplify
from ...relax import Expr
from .node import Node, converts, narrowed, shape, widened

#: A letter, or for an axis under the ellipsis its position from the end of that.
type _Label = str | int


def _labels(term: str, hidden: int) -> list[_Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _parse(node: Node) -> tuple[list[list[_Label]], list[_Label]]:
    equation = node.attribute("equation").replace(" ", "")
    left, arrow, right = equation.partition("->")
    terms = left.split(",")
    invalid = node.error(f"the equation '{equation}' is invalid, or does not fit the inputs")
    pattern = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    if len(terms) != node.input_count or not all(re.fullmatch(pattern, t) for t in [*terms, right]):
        raise invalid

    ranks = [len(shape(x)) for x in node.inputs]
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    inputs = list(map(_labels, terms, hidden))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, max(hidden))
    known = {label for labels in inputs for label in labels}
    if list(map(len, inputs)) != ranks or len(known & set(output)) != len(output):
        raise invalid
    return inputs, output


@converts("Einsum")
def _einsum(node: Node) -> Expr:
    inputs, output = _parse(node)
    pairs = zip(inputs, node.inputs, strict=True)
    axes = [axis for labels, x in pairs for axis in zip(labels, shape(x), strict=True)]
    extents: dict[_Label, Size] = {}
    for label, size in axes:
        extents[label] = simplify(binary("broadcast", extents.get(label, 1), size))
    for label, size in axes:
        node.check((size - 1) * (size - extents[label]), 0, "the sizes of one label differ")

    def einsum(*tensors: te.Tensor) -> Any:
        summed = {k: te.reduce_axis((0, n), "k") for k, n in extents.items() if k not in output}

        def element(*at: PrimExpr) -> Any:
            position = dict(zip(output, at, strict=True)) | summed

            def index(label: _Label, size: Size) -> PrimExpr:
                return (
                    position[label]
                    if size == extents[label]
                    else tir.min(position[label], size - 1)
                )

            factors = [t(*map(index, ls, t.shape)) for t, ls in zip(tensors, inputs, strict=True)]
            product = functools.reduce(operator.mul, factors)
            return te.sum(product, axis=list(summed.values())) if summed else product

        return te.compute([extents[label] for label in output], element)

    return narrowed(node.builder.call_te(einsum, *map(widened, node.inputs)), node[0])
