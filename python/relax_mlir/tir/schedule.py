"""Choosing a kernel's loops by hand."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from _relax_mlir import native

from ..errors import Error
from ..ir.arguments import as_attribute, as_float, as_int, as_ints, as_list, as_name, kind_of
from ..ir.function import PrimFunc
from ..ir.module import IRModule, as_module, function_name
from ..ir.origin import SourceLine, current_origin, located_error
from ..ir.prim_expr import Size
from ..ir.sizes import Symbols
from ..ir.writer import ModuleWriter
from .index_map import IndexMap
from .sampling import Sampler, are_integers
from .tensor_intrin import TensorIntrin

__all__ = ["BlockRV", "LoopRV", "Schedule", "ScheduleError", "Trace"]

#: The factors of a symbolic extent are drawn as if it were this.
_ASSUMED_EXTENT = 256
_DESCRIPTION = ".description"


class ScheduleError(Error):
    """A primitive refused, and says why. The schedule is as it was before."""


def _refusal(message: str) -> ScheduleError:
    return ScheduleError(str(located_error(message)))


@dataclass(frozen=True)
class _Handle:
    _number: int
    #: Shared by a schedule and its copies.
    _family: object = field(repr=False)


class BlockRV(_Handle):
    """A block of a kernel. It stays valid until the block is inlined."""


class LoopRV(_Handle):
    """A loop of a kernel. It stays valid until the loop is split, fused or left empty."""


class Block(NamedTuple):
    name_hint: str


class Loop(NamedTuple):
    #: None if it depends on another loop.
    extent: Size | None
    #: "serial", "parallel", "thread_binding", "vectorized", "unrolled" or "tensorized".
    kind: str
    is_reduction: bool


class Instruction(NamedTuple):
    primitive: str
    inputs: tuple[int, ...]
    attributes: dict[str, Any]
    outputs: tuple[int, ...]


@dataclass(frozen=True, repr=False)
class Trace:
    """The primitives so far. `str` gives them as a script of the transform dialect."""

    insts: tuple[Instruction, ...]
    _text: str

    def apply_to_schedule(self, sch: Schedule, remove_postproc: bool = False) -> None:
        numbers: dict[int, int] = {}
        for primitive, inputs, attributes, outputs in self.insts:
            results = sch._run(primitive, [numbers[number] for number in inputs], attributes)
            if len(results) != len(outputs):
                raise ScheduleError(f"{primitive} gives {len(results)} results, not {len(outputs)}")
            numbers.update(zip(outputs, results, strict=True))

    def show(self) -> None:
        print(self)

    def __repr__(self) -> str:
        return self._text


type _Block = BlockRV | str
type _Buffer = tuple[str, int | str] | str


class Schedule:
    """Applies primitives to the kernels of a module, which stays as it is: `mod` is a new one.

    Where a block is wanted, its name will do. A buffer is given by its name, or by its position
    among those that the block reads, or writes, in order of first use.
    """

    def __init__(
        self, mod: IRModule | PrimFunc, *, seed: int | None = None, **ignored_options: object
    ) -> None:
        self._original = IRModule({"main": mod}) if isinstance(mod, PrimFunc) else as_module(mod)
        self._contents = self._original._contents
        self._native = native.Scheduler(self._contents.module)
        self._instructions: list[Instruction] = []
        self._intrinsics: list[str] = []
        self._kernel: str | None = None
        self._family = object()
        self._sampler = Sampler(None if seed in (None, -1) else as_int(seed, "seed"))

    @property
    def mod(self) -> IRModule:
        mod = IRModule._of(self._contents.derive(self._native.module()))
        for name in self._intrinsics:
            mod = mod.without_function(name + _DESCRIPTION)
        return mod

    @property
    def trace(self) -> Trace:
        return Trace(tuple(self._instructions), self._native.trace())

    def copy(self) -> Schedule:
        """Another schedule that has come as far. The loops and blocks so far serve in both."""
        other = Schedule(self._original)
        self.trace.apply_to_schedule(other)
        other._kernel, other._family = self._kernel, self._family
        other._sampler = copy.deepcopy(self._sampler)
        return other

    def show(self) -> None:
        self.mod.show()
        self.trace.show()

    def _include(self, name: str) -> None:
        """Adds an intrinsic's kernels to the module, and takes the steps so far again on that."""
        intrinsic = TensorIntrin.get(name)
        if not intrinsic or name in self._intrinsics:
            return
        writer = ModuleWriter(self._contents)
        for label, kernel in ((name + _DESCRIPTION, intrinsic.desc), (name, intrinsic.impl)):
            if writer.builder.contains(label):
                raise _refusal(f"tensorize: the module has a function named '{label}' already")
            writer.link(kernel, label)
            writer.builder.set_private(label, True)
        self._contents, steps = writer.snapshot(), self._instructions
        self._native, self._instructions = native.Scheduler(self._contents.module), []
        self._intrinsics.append(name)
        for step in steps:
            self._run(step.primitive, step.inputs, step.attributes)

    def _run(self, primitive: str, inputs: Sequence[int], attributes: dict[str, Any]) -> list[int]:
        if "implementation" in attributes:
            self._include(attributes["implementation"])
        origin, context = current_origin(), self._contents.context
        location = (
            context.file_location(*origin)
            if isinstance(origin, SourceLine)
            else context.name_location(str(origin), None)
        )
        try:
            outputs = self._native.apply(primitive, inputs, attributes, location)
        except Error as error:
            raise ScheduleError(str(error)) from None
        self._instructions.append(Instruction(primitive, tuple(inputs), attributes, tuple(outputs)))
        return outputs

    def _number(self, handle: object) -> int:
        handle = self.get_block(handle) if isinstance(handle, str) else handle
        known = (number for step in self._instructions for number in step.outputs)
        if not isinstance(handle, _Handle):
            raise _refusal(f"expected a loop or a block, not {kind_of(handle)}")
        if handle._family is not self._family or handle._number not in known:
            raise _refusal("this loop or block is from another schedule")
        return handle._number

    def _apply(self, primitive: str, *operands: object, **attributes: Any) -> list[int]:
        if not operands:
            raise _refusal(f"{primitive}: it needs a loop")
        given = {key: value for key, value in attributes.items() if value is not None}
        return self._run(primitive, list(map(self._number, operands)), given)

    def _blocks(self, primitive: str, *operands: object, **attributes: Any) -> list[BlockRV]:
        return [BlockRV(n, self._family) for n in self._apply(primitive, *operands, **attributes)]

    def _loops(self, primitive: str, *operands: object, **attributes: Any) -> list[LoopRV]:
        return [LoopRV(n, self._family) for n in self._apply(primitive, *operands, **attributes)]

    def work_on(self, func_name: str) -> None:
        """Names the kernel that `get_block` looks in. By default it is `main`, or the only one."""
        self._kernel = self._original[func_name].name

    def _default_kernel(self) -> str:
        kernels = [name for name, f in self._original.functions.items() if isinstance(f, PrimFunc)]
        if "main" not in kernels and len(kernels) != 1:
            listed = ", ".join(map(repr, kernels)) or "none"
            message = f"say which kernel is meant, with work_on or func_name; there are: {listed}"
            raise _refusal(message)
        return "main" if "main" in kernels else kernels[0]

    def get_block(self, name: str, func_name: str | None = None) -> BlockRV:
        """A block without a name goes by that of the buffer it writes. "root" is the kernel."""
        kernel = function_name(func_name or self._kernel or self._default_kernel())
        attributes = {"kernel": kernel, "name": as_name(name, "a block's name")}
        return BlockRV(self._run("get_block", [], attributes)[0], self._family)

    #: TVM's later name.
    get_sblock = get_block

    def get_loops(self, block: _Block) -> list[LoopRV]:
        """The loops around a block, outermost first. Those of a script are as it wrote them."""
        return self._loops("get_loops", block, as_written=True)

    def get_child_blocks(self, block_or_loop: _Block | LoopRV) -> list[BlockRV]:
        return self._blocks("get_child_blocks", block_or_loop)

    def get_output_blocks(self, scope_block: _Block | LoopRV) -> list[BlockRV]:
        """Those in it that no block reads from."""
        return [x for x in self.get_child_blocks(scope_block) if not self.get_consumers(x)]

    def get_producers(self, block: _Block) -> list[BlockRV]:
        return self._blocks("get_producers", block)

    def get_consumers(self, block: _Block) -> list[BlockRV]:
        return self._blocks("get_consumers", block)

    def get(self, handle: BlockRV | LoopRV | int) -> Any:
        """A block's `name_hint`, a loop's `extent`, `kind` and `is_reduction`, or a number."""
        if isinstance(handle, int):
            return handle
        facts = native.decode(self._native.describe(self._number(handle)))
        if not facts:
            raise _refusal("a primitive has replaced this loop or block")
        if "name" in facts:
            return Block(facts["name"])
        return Loop(
            Symbols(self._contents.context).read(facts["extent"]), facts["kind"], facts["reduces"]
        )

    def seed(self, seed: int) -> None:
        self._sampler.random.seed(as_int(seed, "seed"))

    def fork_seed(self) -> int:
        return self._sampler.random.getrandbits(31)

    @property
    def _decisions(self) -> list[Any]:
        return self._sampler.decisions

    def _replay(self, decisions: Sequence[Any]) -> None:
        self._sampler.planned = decisions

    def _decide[T](
        self, name: str, given: T | None, is_valid: Callable[[Any], bool], draw: Callable[[], T]
    ) -> T:
        try:
            return self._sampler.decide(given, is_valid, draw)
        except ValueError:
            raise _refusal(f"{name}: {given} is not among the choices") from None

    def _decide_position(self, name: str, given: int | None, weights: list[float]) -> int:
        positions = range(len(weights))
        return self._decide(
            name,
            given,
            lambda x: isinstance(x, int) and x in positions,
            lambda: self._sampler.random.choices(positions, weights)[0],
        )

    def sample_categorical[T](
        self, candidates: Sequence[T], probs: Sequence[float], decision: int | None = None
    ) -> T:
        """One of the candidates. A `decision` is its position."""
        choices = as_list(candidates, "candidates")
        weights = [as_float(p, "a probability") for p in as_list(probs, "probs")]
        if len(weights) != len(choices) or not 0 < sum(weights) < math.inf or min(weights) < 0:
            raise _refusal("sample_categorical: it needs a probability for each candidate")
        chosen: T = choices[self._decide_position("sample_categorical", decision, weights)]
        return chosen

    def sample_perfect_tile(
        self,
        loop: LoopRV,
        n: int,
        max_innermost_factor: int = 16,
        decision: Sequence[int] | None = None,
    ) -> list[int | None]:
        """`n` factors of the extent, for `split`. If that is symbolic, the first is None."""
        extent, count = self.get(loop).extent, as_int(n, "n")
        most = as_int(max_innermost_factor, "max_innermost_factor")
        if count < 1 or most == 0:
            raise _refusal("sample_perfect_tile: it needs room for at least one factor")
        is_known = isinstance(extent, int) and extent > 0
        whole = extent if is_known else _ASSUMED_EXTENT
        most = whole if most < 0 or count == 1 else most

        def is_valid(x: Any) -> bool:
            return are_integers(x, count) and (
                not is_known or (min(x) > 0 and math.prod(x) == whole)
            )

        given = None if decision is None else list(as_ints(decision, "decision"))
        factors = self._decide(
            "sample_perfect_tile",
            given,
            is_valid,
            lambda: self._sampler.factors(whole, count, most),
        )
        return [factors[0] if is_known else None, *factors[1:]]

    def sample_partitioned_tile(
        self,
        loop: LoopRV,
        n: int,
        partition_pos: int = 0,
        innerpart_factor: int = 1,
        decision: Sequence[int] | None = None,
    ) -> list[int | None]:
        """Likewise, and those from `partition_pos` on make a multiple of `innerpart_factor`."""
        factor, position = (
            as_int(innerpart_factor, "innerpart_factor"),
            as_int(partition_pos, "partition_pos"),
        )
        extent, count = self.get(loop).extent, as_int(n, "n")
        if factor < 1 or not 0 <= position < count:
            raise _refusal("sample_partitioned_tile: the inner part needs a factor, and a size")
        whole = -(-extent // factor) if isinstance(extent, int) and extent > 0 else _ASSUMED_EXTENT

        def is_valid(x: Any) -> bool:
            return are_integers(x, count) and math.prod(x[position:]) % factor == 0

        def draw() -> list[int]:
            factors = self._sampler.factors(whole, count, whole)
            factors[self._sampler.random.randrange(position, count)] *= factor
            return factors

        given = None if decision is None else list(as_ints(decision, "decision"))
        factors = self._decide("sample_partitioned_tile", given, is_valid, draw)
        return [factors[0] if isinstance(extent, int) else None, *factors[1:]]

    def sample_compute_location(self, block: _Block, decision: int | None = None) -> LoopRV | None:
        """A spatial loop of the block's consumer, for `compute_at`, or None to leave the block.

        A `decision` is the loop's position, or -1.
        """
        loops = [loop for user in self.get_consumers(block)[:1] for loop in self.get_loops(user)]
        choices = [None, *(loop for loop in loops if not self.get(loop).is_reduction)]
        given = None if decision is None else as_int(decision, "decision") + 1
        return choices[
            self._decide_position("sample_compute_location", given, [1.0] * len(choices))
        ]

    def split(
        self, loop: LoopRV, factors: Sequence[int | None], preserve_unit_iters: bool = True
    ) -> list[LoopRV]:
        """One loop for each factor, of which one may be None. What overshoots is skipped."""
        given = [None if f is None else as_int(f, "a factor") for f in as_list(factors, "factors")]
        # The op has 0 for the open factor, so a user's 0 must reach it as something it refuses.
        return self._loops("split", loop, factors=tuple(0 if f is None else f or -1 for f in given))

    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> LoopRV:
        """One loop in place of nested ones, which are all spatial or all of one reduction."""
        return self._loops("fuse", *loops)[0]

    def reorder(self, *ordered_loops: LoopRV) -> None:
        """Puts nested loops in this order. Those between them keep their places."""
        self._apply("reorder", *ordered_loops)

    def parallel(self, loop: LoopRV) -> None:
        self._apply("parallel", loop)

    def bind(self, loop: LoopRV, thread_axis: str) -> None:
        """Runs a loop on a GPU's "blockIdx.x" to "threadIdx.z". On a CPU it is a parallel loop."""
        self._apply("bind", loop, axis=as_name(thread_axis, "thread_axis"))

    def vectorize(self, loop: LoopRV) -> None:
        """Runs a spatial loop of any extent in vectors, with a masked tail."""
        self._apply("vectorize", loop)

    def unroll(self, loop: LoopRV) -> None:
        self._apply("unroll", loop)

    def tensorize(
        self,
        block_or_loop: _Block | LoopRV,
        tensor_intrin: str = "contraction",
        preserve_unit_iters: bool = True,
        *,
        tile: Sequence[int] | None = None,
    ) -> None:
        """Computes the sum of products in a loop by the register tiles of the default schedule.

        `tile` is a number of rows and one of vectors. By default it suits the processor. Given the
        name of a `TensorIntrin`, it calls that instead, on dense copies of what the loop uses.
        """
        if tensor_intrin != "contraction":
            if not TensorIntrin.get(tensor_intrin, allow_missing=True):
                raise _refusal(f"tensorize: no intrinsic named {tensor_intrin!r} is registered")
            names = {"description": tensor_intrin + _DESCRIPTION, "implementation": tensor_intrin}
            self._apply("tensorize", block_or_loop, **names)
            return
        self._apply(
            "tensorize", block_or_loop, tile=None if tile is None else as_ints(tile, "tile")
        )

    @staticmethod
    def _buffer(buffer: object) -> int | str:
        return buffer if isinstance(buffer, str) else as_int(buffer, "a buffer's position")

    def cache_read(
        self, block: _Block, read_buffer_index: int | str, storage_scope: str = "global"
    ) -> BlockRV:
        """Lets the block read a copy, and gives the block that copies.

        With the scope "shared", `compute_at` fetches what all the threads of a workgroup need.
        Another scope only names the copy.
        """
        scope = as_name(storage_scope, "storage_scope")
        return self._blocks(
            "cache_read", block, buffer=self._buffer(read_buffer_index), scope=scope
        )[0]

    def cache_write(
        self, block: _Block, write_buffer_index: int | str, storage_scope: str = "global"
    ) -> BlockRV:
        """Lets the block write a new buffer. It gives the block that copies that to the old one."""
        scope = as_name(storage_scope, "storage_scope")
        return self._blocks(
            "cache_write", block, buffer=self._buffer(write_buffer_index), scope=scope
        )[0]

    def pack(self, block: _Block, read_buffer_index: int | str, loop: LoopRV) -> BlockRV:
        """At the start of `loop`, copies what the block reads of a buffer in it, in that order."""
        return self._blocks("pack", block, loop, buffer=self._buffer(read_buffer_index))[0]

    def compute_at(
        self, block: _Block, loop: LoopRV | None, preserve_unit_loops: bool = True
    ) -> None:
        """In each iteration of a consumer's loop, computes what that needs, in a small buffer."""
        if loop is not None:
            self._apply("compute_at", block, loop)

    def reverse_compute_at(
        self, block: _Block, loop: LoopRV, preserve_unit_loops: bool = True
    ) -> None:
        """In each iteration of a producer's loop, consumes what that has just finished."""
        self._apply("reverse_compute_at", block, loop)

    def compute_inline(self, block: _Block) -> None:
        """Computes the block's elements wherever they are read."""
        self._apply("compute_inline", block)

    def reverse_compute_inline(self, block: _Block) -> None:
        """Computes an elementwise block in its producer, which may be a reduction."""
        self._apply("reverse_compute_inline", block)

    def decompose_reduction(self, block: _Block, loop: LoopRV) -> BlockRV:
        """Stores the initial values before `loop`, in the block that it gives."""
        return self._blocks("decompose_reduction", block, loop)[0]

    def rfactor(self, loop: LoopRV, factor_axis: int) -> BlockRV:
        """Makes a reduction loop spatial: the block that it gives keeps a result for each index."""
        return self._blocks("rfactor", loop, axis=as_int(factor_axis, "factor_axis"))[0]

    def blockize(self, target: LoopRV, preserve_unit_iters: bool = True) -> BlockRV:
        """Names a loop, with the one block in it, as a block: "C_o" for "C". The kernel stays.

        Its loops are those around that loop, and `tensorize` takes it whole.
        """
        return self._blocks("blockize", target)[0]

    def set_scope(self, block: _Block, buffer_index: int | str, storage_scope: str) -> None:
        """Of a buffer that the block writes. Only "shared" chooses a memory, on a GPU."""
        scope = as_name(storage_scope, "storage_scope")
        self._apply("set_scope", block, buffer=self._buffer(buffer_index), scope=scope)

    def _on_buffer(
        self, primitive: str, block: _Block, buffer: _Buffer, **attributes: Any
    ) -> list[BlockRV]:
        if isinstance(buffer, str):
            with contextlib.suppress(ScheduleError):
                return self._blocks(primitive, block, buffer=buffer, written=True, **attributes)
            buffer = "read", buffer
        if not isinstance(buffer, tuple) or len(buffer) != 2 or buffer[0] not in ("read", "write"):
            raise _refusal(
                f'{primitive}: a buffer is a name, ("read", position) or ("write", position)'
            )
        written = True if buffer[0] == "write" else None
        return self._blocks(
            primitive, block, buffer=self._buffer(buffer[1]), written=written, **attributes
        )

    def reindex(self, block: _Block, buffer: _Buffer) -> BlockRV:
        """Lets the block use a copy indexed by its own axes, and gives the block that copies."""
        return self._on_buffer("reindex", block, buffer)[0]

    def transform_layout(
        self,
        block: _Block,
        buffer: _Buffer,
        index_map: Callable[..., Any] | IndexMap,
        pad_value: object = None,
    ) -> None:
        """Splits, reorders and fuses the axes of a buffer, as in `lambda i, j: (j // 8, i, j % 8)`.

        A parameter's type changes with it. Padding is never read, so `pad_value` is not needed.
        """
        groups = IndexMap.from_func(index_map).digits()
        digits = tuple(number for group in groups for digit in group for number in digit)
        self._on_buffer(
            "transform_layout", block, buffer, digits=digits, groups=tuple(map(len, groups))
        )

    def pad_einsum(self, block: _Block, padding: Sequence[int]) -> None:
        """Rounds each axis up to a multiple of its factor, with padded copies of the buffers."""
        self._apply("pad_einsum", block, padding=as_ints(padding, "padding"))

    def annotate(self, block_or_loop: _Block | LoopRV, ann_key: str, ann_val: object) -> None:
        """Attaches a hint. Annotations alone leave a kernel to the default schedule."""
        key, value = as_name(ann_key, "ann_key"), as_attribute(ann_val, "ann_val")
        self._apply("annotate", block_or_loop, key=key, value=value)

    def unannotate(self, block_or_loop: _Block | LoopRV, ann_key: str) -> None:
        self._apply("unannotate", block_or_loop, key=as_name(ann_key, "ann_key"))
