"""Drawing from distributions, with the random numbers given."""

from ...ir.arguments import INTEGERS, DTypeLike, as_dtype
from ..expr import Expr
from . import reduction
from .arithmetic import minimum
from .creation import size_as_tensor
from .definition import Steps, definition
from .layout import flatten, take
from .scan import cumsum


@definition
def multinomial_from_uniform(
    s: Steps, prob: Expr, uniform_sample: Expr, sample_indices: Expr, dtype: DTypeLike = "int64"
) -> Expr:
    """For each number of `[n, 1]` from 0 to 1, the class that it picks in a row of `prob`."""
    _, classes = s.ranked(s.floats(prob), 2, "the probabilities")
    count, _ = s.ranked(s.floats(uniform_sample), 2, "the samples")
    s.check_shape(uniform_sample, [count, 1], "the samples")
    s.check_shape(s.indices(sample_indices), [count, 1], "the indices")
    totals = take(cumsum(prob, 1), flatten(sample_indices), 0)
    passed = reduction.sum((totals <= uniform_sample).astype("int64"), 1, keepdims=True)
    return minimum(passed, size_as_tensor(classes - 1)).astype(
        s.one_of("dtype", as_dtype(dtype), INTEGERS)
    )
