"""Grouped products, as in a mixture of experts.

A stack has a matrix for each group, and a matrix is cut into one run for each. A loop takes an
ordinary product for each group that is not empty, so the weights of an idle expert are never read.
"""

from ... import te
from ...ir.prim_expr import PrimExpr, Size
from ...relax import Expr, const, op
from ...relax.op.creation import size_as_tensor
from ...relax.op.definition import Loops, sizes_of, working_dtype
from ...relax.op.search import flat_nonzero
from .call import Call, converts
from .examples import example_of
from .tensors import memory_order, permuted


class _Operand:
    """It stays as it lies in memory, so that only a group's part is transposed."""

    def __init__(self, c: Call, position: int, x: Expr, cut_axis: int) -> None:
        self._order = memory_order(example_of(c.node.args[position]))
        self._stored, self._cut_axis = c.emit(permuted(x, self._order)), cut_axis
        self._sizes = sizes_of(x)

    def part(self, c: Call, group: Size, start: Size, count: Size) -> Expr:
        is_stack, sizes = len(self._sizes) == 3, list(self._sizes[-2:])
        if not is_stack:
            sizes[self._cut_axis] = count

        def element(x: te.Tensor, i: PrimExpr, j: PrimExpr) -> PrimExpr:
            at = [group, i, j] if is_stack else [i, start + j] if self._cut_axis else [start + i, j]
            return x(*(at[axis] for axis in self._order))

        return c.te(lambda x: te.compute(sizes, lambda i, j: element(x, i, j)), self._stored)


@converts("_grouped_mm", loops=True)
def _grouped_matmul(
    c: Call, a: Expr, b: Expr, ends: Expr | None, bias: Expr | None, _: object
) -> Expr:
    wide = working_dtype(c.dtype)
    if bias is not None:
        raise c.error("a bias is not supported, as in PyTorch on the CPU")
    if ends is None:
        return op.matmul(a, b, wide)
    # Two matrices are cut along the axis that is summed, and give a stack.
    is_stack = len(c.shape) == 3
    left, right = _Operand(c, 0, a, int(is_stack)), _Operand(c, 1, b, int(not is_stack))
    axis = int(len(sizes_of(a)) == 3)
    ends = c.cast(ends, "int64")
    starts = c.emit(op.nn.pad(ends, [1, -1]))
    is_within = ends <= size_as_tensor(sizes_of(a)[1] if is_stack else c.shape[axis])
    c.require(
        op.logical_and(starts <= ends, is_within), "the offsets must ascend within the operand"
    )
    filled = flat_nonzero(c, starts < ends)
    steps = size_as_tensor(sizes_of(filled)[0])

    def multiply(step: Expr, result: Expr) -> tuple[Expr, list[Expr]]:
        chosen = op.take(filled, step, 0)
        start, end = (op.take(bounds, chosen, 0) for bounds in (starts, ends))
        run = group, first, _ = c.name_sizes(op.stack([chosen, start, end - start]))
        product = op.matmul(left.part(c, *run), right.part(c, *run), wide).astype(c.dtype)
        kernel = Loops(c)
        whole, values = (
            kernel.operand("result", result, updated=True),
            kernel.operand("part", product),
        )
        with kernel.block(*values.shape) as (i, j):
            place = (group, i, j) if is_stack else (i, first + j) if axis else (first + i, j)
            whole[place] = values[i, j]
        return step + 1 < steps, [step + 1, kernel.run()]

    return c.builder.emit_loop(
        steps > 0, [const(0, "int64"), op.zeros(c.shape, c.dtype)], multiply
    )[1]
