"""State that the caller owns."""

from collections.abc import Iterable

from .. import relax, te, tir
from ..ir.arguments import DTypeLike, as_dtype, as_list
from ..ir.origin import located_error
from ..ir.prim_expr import Size, as_size
from ..relax.op.definition import Steps, sizes_of
from .tensor import Tensor, active_trace, wrap


class KVCache:
    """Rows of `unit_shape`, in an `inout` buffer that every exported method takes.

    A string names a symbolic size, so one compiled model can serve caches of any capacity.
    """

    def __init__(
        self, capacity: int | str, unit_shape: Iterable[int | str], dtype: DTypeLike | None = None
    ) -> None:
        self.shape = [capacity, *as_list(unit_shape, "unit_shape")]
        self.dtype = as_dtype(dtype or "float32")

    def _buffer(self) -> relax.Expr:
        if (buffer := active_trace().values.get(id(self))) is None:
            raise located_error("this cache is no attribute of the module")
        return buffer

    def _sizes(self) -> list[Size]:
        return [size for size in self._buffer().struct_info.sizes() if size is not None]

    def write(self, position: Size, rows: Tensor) -> None:
        """Stores rows in place, from a position on."""
        builder, (capacity, *unit) = active_trace().builder, self._sizes()
        s = Steps(builder._emitter, "KVCache")
        count = s.ranked(rows.expr, 1, "the rows", or_more=True)[0]
        s.check_shape(rows.expr, [count, *unit], "the rows")
        s.check(as_size(position, "position") + count, capacity, "the cache is full", at_most=True)

        kernel, sizes = tir.KernelBuilder(), [te.var(f"n{axis}") for axis in range(len(self.shape))]
        cache = kernel.buffer("cache", [te.var("capacity"), *sizes[1:]], self.dtype, "inout")
        new, start = kernel.buffer("rows", sizes, self.dtype), kernel.size(te.var("start"))
        with kernel.block(*sizes) as at:
            cache[start + at[0], *at[1:]] = new[at]
        write = builder.add_func(kernel.get(), "cache_write")
        builder.emit(write(self._buffer(), s.cast(rows.expr, self.dtype), position))

    def view(self, length: Size) -> Tensor:
        """What the first rows hold now. Until the next write, kernels read them in place."""
        builder, (capacity, *unit) = active_trace().builder, self._sizes()
        Steps(builder._emitter, "KVCache").check(
            length, capacity, "the cache is full", at_most=True
        )
        rows = builder.emit(relax.op.view_buffer(self._buffer(), [length, *unit]))
        result: Tensor = wrap(relax.op.to_tensor(rows))
        return result

    def update(self, position: Size, rows: Tensor) -> Tensor:
        """Writes the rows, and gives everything up to their end."""
        self.write(position, rows)
        return self.view(position + sizes_of(rows.expr)[0])
