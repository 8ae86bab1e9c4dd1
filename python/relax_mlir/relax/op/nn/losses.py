"""Losses."""

from ....ir.arguments import as_int
from ...expr import Expr
from .. import reduction as reduce
from ..arithmetic import not_equal, where
from ..creation import size_as_tensor
from ..definition import Steps, definition, dtype_of, sizes_of
from ..indexing import gather_elements
from ..layout import expand_dims, squeeze, take


@definition
def cross_entropy_with_logits(s: Steps, predictions: Expr, labels: Expr) -> Expr:
    """`-sum(labels * predictions)`, of logarithms of probabilities, for each row of a batch."""
    sizes = s.ranked(s.floats(predictions), 1, "the predictions", or_more=True)
    s.check_shape(labels, sizes, "the labels")
    total = -reduce.sum(predictions * labels)
    return total / size_as_tensor(sizes[0]).astype(dtype_of(labels)) if len(sizes) > 1 else total


@definition
def nll_loss(
    s: Steps,
    predictions: Expr,
    targets: Expr,
    weights: Expr | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Expr:
    """As PyTorch's, of `[batch, classes, others...]` or `[classes]`, and the class of each."""
    sizes = s.ranked(s.floats(predictions), 1, "the predictions", or_more=True)
    axis = min(len(sizes) - 1, 1)
    s.one_of("reduction", reduction, ["mean", "sum", "none"])
    s.check_shape(s.indices(targets), [*sizes[:axis], *sizes[axis + 1 :]], "the targets")
    counts = s.emit(not_equal(s.cast(targets, "int64"), as_int(ignore_index, "ignore_index")))
    classes = s.emit(where(counts, s.cast(targets, "int64"), 0))
    picked = squeeze(gather_elements(predictions, expand_dims(classes, axis), axis), axis)
    shares = counts.astype(dtype_of(predictions))
    if weights is not None:
        s.check_shape(weights, [sizes_of(predictions)[axis]], "the weights")
        shares = shares * take(weights, classes, 0)
    losses = where(counts, -picked * shares, 0)
    if reduction == "none":
        return losses
    return reduce.sum(losses) if reduction == "sum" else reduce.sum(losses) / reduce.sum(shares)
