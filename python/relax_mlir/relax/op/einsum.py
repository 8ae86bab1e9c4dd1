"""Einstein summation."""

import functools
import operator
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ... import te, tir
from ...ir.arguments import as_list, as_text
from ...ir.prim_expr import PrimExpr, Size
from ...ir.struct_info import TensorStructInfo
from ..expr import Expr
from .definition import Steps, definition, dtype_of, narrowed, sizes_of, widened
from .indexing import common_shape

#: A letter, or for an axis under the ellipsis its position from the end of that.
type _Label = str | int
type _Term = tuple[Expr, list[_Label]]


def _labels(term: str, hidden: int) -> list[_Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *(range(-hidden, 0) if ellipsis else ()), *after]


def _parse(s: Steps, equation: str, ranks: list[int]) -> tuple[list[list[_Label]], list[_Label]]:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    invalid = s.error(f"the equation '{equation}' is invalid, or does not fit the inputs")
    pattern = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
    if len(terms) != len(ranks) or not all(re.fullmatch(pattern, t) for t in [*terms, right]):
        raise invalid

    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    inputs = list(map(_labels, terms, hidden))
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    output = _labels(right, max(hidden))
    known = {label for labels in inputs for label in labels}
    if list(map(len, inputs)) != ranks or len(known & set(output)) != len(output):
        raise invalid
    return inputs, output


def _contract(
    s: Steps, terms: Sequence[_Term], output: list[_Label], extents: Mapping[_Label, Size]
) -> Expr:
    inner = dict.fromkeys(k for _, labels in terms for k in labels if k not in output)

    def compute(tensors: list[te.Tensor]) -> Any:
        summed = {k: te.reduce_axis((0, extents[k]), "k") for k in inner}

        def element(*at: PrimExpr) -> Any:
            position = dict(zip(output, at, strict=True)) | summed

            def index(k: _Label, size: Size) -> PrimExpr:
                return position[k] if size == extents[k] else tir.min(position[k], size - 1)

            pairs = zip(tensors, terms, strict=True)
            factors = [x(*map(index, labels, x.shape)) for x, (_, labels) in pairs]
            product = functools.reduce(operator.mul, factors)
            return te.sum(product, axis=list(summed.values())) if summed else product

        return te.compute([extents[label] for label in output], element)

    return s.te(compute, [x for x, _ in terms])


@definition
def einsum(s: Steps, operands: Expr | Sequence[Expr], subscripts: str) -> Expr:
    """As NumPy's. Three or more operands are taken in pairs, from the left."""
    is_tensor = isinstance(operands, Expr) and isinstance(operands.struct_info, TensorStructInfo)
    tensors = [s.emit(x) for x in as_list([operands] if is_tensor else operands, "the operands")]
    if len(dtypes := {dtype_of(x) for x in tensors}) > 1:
        raise s.error(f"the operands' dtypes differ: {' and '.join(sorted(dtypes))}")
    ranks = [len(sizes_of(x)) for x in tensors]
    inputs, output = _parse(s, as_text(subscripts, "subscripts"), ranks)
    extents: dict[_Label, Size] = {}
    for labels, x in zip(inputs, tensors, strict=True):
        for label, size in zip(labels, sizes_of(x), strict=True):
            [extents[label]] = common_shape(s, [extents.get(label, 1)], [size])

    terms: list[_Term] = list(zip(map(widened, tensors), inputs, strict=True))
    while len(terms) > 2:
        pair, rest = terms[:2], terms[2:]
        needed = {*output, *(k for _, labels in rest for k in labels)}
        kept = list(dict.fromkeys(k for _, labels in pair for k in labels if k in needed))
        terms = [(_contract(s, pair, kept, extents), kept), *rest]
    return narrowed(_contract(s, terms, output, extents), tensors[0])
