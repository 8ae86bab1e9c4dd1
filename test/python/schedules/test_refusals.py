"""Each way in which a schedule primitive refuses, with the words that say why."""

import pytest

import relax_mlir as rx
from relax_mlir import te, tir
from relax_mlir.script import from_source


def kernel(*lines, scratch="X Y"):
    """Over matrices: it reads `A`, may write `B` and `C`, and has the `scratch` buffers."""
    parameters = ", ".join(f'{name}: T.Buffer((8, 8), "int32")' for name in "ABC")
    buffers = [f'{name} = T.alloc_buffer((8, 8), "int32")' for name in scratch.split()]
    body = "\n".join([*buffers, *lines]).replace("\n", "\n    ")
    return from_source(f"@T.prim_func\ndef main({parameters}):\n    {body}")


def block(statement, rows=8):
    """A block over `i` and `j`, named after what it writes."""
    loops = f"for i, j in T.grid({rows}, 8):"
    return f'{loops}\n    with T.block("{statement[0]}"):\n        {statement}'


def blocks(*statements):
    return lambda: kernel(*map(block, statements))


def reduction(step, start="0", target="B"):
    return f"""for i, j, k in T.grid(8, 8, 8):
    with T.block("{target}"):
        vi, vj, vk = T.axis.remap("SSR", [i, j, k])
        with T.init():
            {target}[vi, vj] = {start}
        {target}[vi, vj] = {step}"""


def product(finish=lambda x: x):
    a, k = te.placeholder((8, 8), name="A"), te.reduce_axis((0, 8), "k")
    c = te.compute((8, 8), lambda i, j: finish(te.sum(a[i, k] * a[k, j], axis=k)), "B")
    return te.create_prim_func([a, c])


def nested_sums():
    a = te.placeholder((8, 8), name="A")
    j, k = te.reduce_axis((0, 8), "j"), te.reduce_axis((0, 8), "k")
    total = te.compute((8,), lambda i: te.sum(te.max(a[j, k] * a[i, k], axis=k), axis=j), "B")
    return te.create_prim_func([a, total])


def triangle():
    """The extent of the inner loop is the index of the outer one."""
    return rx.IRModule.parse("""
        tir.prim_func @main(%B: inout !tir.buffer<[8, 8], f32>, %x: f32) {
          %n = tir.dim [8]
          tir.for %i < %n {
            tir.for %j < %i {
              tir.block [] { tir.store %x, %B[%i, %j] : !tir.buffer<[8, 8], f32> }
            }
          }
          tir.return
        }""")


def in_order():
    return kernel('for i in range(7):\n    with T.block("B"):\n        B[i + 1, 0] = B[i, 0]')


def broadcast():
    a = te.placeholder((8,), name="A")
    x = te.compute((8,), lambda i: a[i] + 1, "X")
    return te.create_prim_func([a, te.compute((8, 8), lambda i, j: x[i], "B")])


def through_a_view():
    return kernel("V = T.view(A, (64,))", block("B[i, j] = V[i * 8 + j]"))


def large():
    a = te.placeholder((300, 300), name="A")
    return te.create_prim_func([a, te.compute(a.shape, lambda i, j: a[i, j], "B")])


def dynamic():
    a = te.placeholder((te.var("m"), te.var("n")), name="A")
    return te.create_prim_func([a, te.compute(a.shape, lambda i, j: a[i, j], "B")])


COPY = blocks("B[i, j] = A[i, j]")
CHAIN = blocks("X[i, j] = A[i, j] + 1", "B[i, j] = X[i, j] * 2")
FORK = blocks("X[i, j] = A[i, j] + 1", "B[i, j] = X[i, j] * 2", "C[i, j] = X[i, j] * 3")
JOIN = blocks("X[i, j] = A[i, j]", "Y[i, j] = X[i, j]", "B[i, j] = X[i, j] + Y[j, i]")
SUM = "{0}[vi, vj] + {1}[vi, vk]".format


def summed_then_used():
    return kernel(reduction(SUM("X", "A"), target="X"), block("B[i, j] = X[i, j]"))


def shuffle(sch):
    """Indices that grow with each round."""
    for factor in range(3, 40):
        sch.reorder(*sch.split(sch.fuse(*sch.get_loops("B")), [None, factor])[::-1])


#: A kernel, and steps on a schedule `s`, in which `B0` is the first loop of the block `B`.
CASES = {
    "at most one is left open": (COPY, "s.split(B0, [None, None])"),
    "the factors make 6 iterations": (COPY, "s.split(B0, [2, 3])"),
    "the loop is already parallel": (COPY, "s.parallel(B0); s.unroll(B0)"),
    "an earlier primitive has replaced": (COPY, "s.split(B0, [2, 4]); s.unroll(B0)"),
    "argument 1 must be a block other than the root": (COPY, "s.compute_inline('root')"),
    "this cannot be the key of an annotation": (COPY, "s.annotate(B0, 'extents', 1)"),
    "there is no value for 'note'": (COPY, "s.unannotate(B0, 'note')"),
    "reads no such buffer; it reads 'A'": (COPY, "s.cache_read('B', 'C')"),
    "can hold only plain and unrolled loops": (COPY, "s.parallel(B1); s.vectorize(B0)"),
    "'B' has no producer": (COPY, "s.reverse_compute_inline('B')"),
    "unrolling would make more than": (large, "s.unroll(B0); s.unroll(B1)"),
    "an index would have more than": (dynamic, "shuffle(s)"),
    "the extent of an inner loop depends": (triangle, "s.fuse(B0, B1)"),
    "on one that would move inside it": (triangle, "s.reorder(B1, B0)"),
    "the extent of the loop depends on another loop": (triangle, "s.bind(B1, 'threadIdx.x')"),
    "a vectorized loop cannot depend on another": (triangle, "s.vectorize(B1)"),
    "the iterations of the loop may depend": (in_order, "s.parallel(B0)"),
    "'B' uses 'A' through a view, a call or a vector": (through_a_view, "s.cache_read('B', 0)"),
    "so a copy would go stale": (blocks("B[i, j] = B[i, j] + 1"), "s.cache_read('B', 0)"),
    "a tile is 1 to 16 rows": (product, "s.tensorize('B', tile=(99, 1))"),
    "a tensorized loop can hold only one block": (product, "s.tensorize(B0); s.unroll(B1)"),
    "must hold all of its block's reduction": (product, "s.reorder(B2, B0); s.tensorize(B1)"),
    "factor_axis must be from -3 to 2": (product, "s.rfactor(B2, 3)"),
    "not inside one of its reduction loops": (
        product,
        "s.reorder(B2, B0); s.decompose_reduction('B', B0)",
    ),
    "changes its sum before it stores it": (
        lambda: product(te.exp),
        "s.decompose_reduction('B', B0)",
    ),
    "holds another reduction": (nested_sums, "s.rfactor(B1, 0)"),
    "so their order matters": (
        lambda: kernel(reduction("B[vi, vj] * 3 + A[vi, vk]")),
        "s.reorder(*s.split(B2, [2, 4])[::-1])",
    ),
    "does not combine its terms by one associative operation": (
        lambda: kernel(reduction("B[vi, vj] * 3 + A[vi, vk]")),
        "s.rfactor(B2, 0)",
    ),
    "the start or the end of 'B' reads 'X', which is computed in the loops": (
        lambda: kernel(block("X[i, j] = A[i, j]"), reduction(SUM("B", "A"), "X[vi, vj]")),
        "s.compute_at('X', B0); s.decompose_reduction('B', B0)",
    ),
    "which each reader would repeat": (summed_then_used, "s.compute_inline('X')"),
    "is computed anew in each iteration": (
        summed_then_used,
        "s.compute_at('X', B0); s.decompose_reduction('X', B0)",
    ),
    "'B' is computed in loops that are not its own": (
        lambda: kernel(block("X[i, j] = A[i, j]"), reduction("B[vi, vj] + X[vi, vk]")),
        "s.reverse_compute_at('B', X0); s.rfactor(s.get_loops('B')[-1], 0)",
    ),
    "is computed in loops that are not its own": (
        CHAIN,
        "s.compute_at('X', B0); s.reverse_compute_inline('B')",
    ),
    "is not evidently a box of 'X'": (
        CHAIN,
        "outer, inner = s.split(X0, [2, 4]); s.reorder(inner, outer); "
        "s.reverse_compute_at('B', inner)",
    ),
    "'C' reads 'X' outside the loop": (FORK, "s.compute_at('X', B0)"),
    "other blocks read 'X' too": (FORK, "s.reverse_compute_inline('B')"),
    "no producer of 'C' is in the loop": (FORK, "s.reverse_compute_at('C', B0)"),
    "compute different boxes in one iteration": (
        JOIN,
        "s.reverse_compute_at('Y', X1); s.reverse_compute_at('B', X1)",
    ),
    "has more points than its producer": (broadcast, "s.reverse_compute_inline('B')"),
    "at one point, given by its own spatial axes": (
        blocks("X[i, j] = A[i, j]", "B[i, j] = X[7 - i, j]"),
        "s.reverse_compute_inline('B')",
    ),
    "'X' is not read, or is read before": (blocks("X[i, j] = A[i, j]"), "s.compute_inline('X')"),
    "has several writers in the loop, or one that follows": (
        blocks("B[i, j] = C[i, j]", "C[i, j] = A[i, j]"),
        "s.reverse_compute_at('B', C0)",
    ),
    "which 'C' writes in the same loops or in between": (
        blocks("X[i, j] = C[i, j]", "C[i, j] = A[i, j]", "B[i, j] = X[i, j]"),
        "s.compute_inline('X')",
    ),
    "which 'C' uses in the same loops or in between": (
        blocks("X[i, j] = A[i, j]", "C[i, j] = B[i, j]", "B[i, j] = X[i, j]"),
        "s.reverse_compute_inline('B')",
    ),
    "must make exactly one store": (
        blocks("X[i, j] = A[i, j]; Y[i, j] = A[i, j]", "B[i, j] = X[i, j] + Y[i, j]"),
        "s.compute_inline('X')",
    ),
    "'X' depends on the plain loops around it": (
        blocks("X[i // 2, j] = A[i, j]", "B[i, j] = X[i, j]"),
        "s.compute_inline('X')",
    ),
    "must fill 'X', indexing it by its own axes": (
        lambda: kernel(block("X[i, j] = A[i, j]", rows=4), block("B[i, j] = X[i, j]")),
        "s.compute_inline('X')",
    ),
    "alone: it reads that too, or another block writes it": (
        blocks("X[i, j] = X[i, j] + 1", "B[i, j] = X[i, j]"),
        "s.compute_inline('X')",
    ),
}


@pytest.mark.parametrize("message", CASES)
def test_a_primitive_says_why_it_refuses(message):
    make, steps = CASES[message]
    sch = tir.Schedule(make())
    loops = {
        f"{sch.get(stage).name_hint}{depth}": loop
        for stage in sch.get_child_blocks("root")
        for depth, loop in enumerate(sch.get_loops(stage))
    }
    with pytest.raises(tir.ScheduleError) as error:
        exec(steps, {"s": sch, "shuffle": shuffle, **loops})
    assert message in str(error.value)


def trace(*steps):
    return f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%m: !transform.any_op {{transform.readonly}}) {{
        {" ".join(steps)}
        transform.yield
      }}
    }}""".encode()


GET = '%b = transform.tir.get_block(%m) {kernel = "main", name = "B"}'
TRACES = {
    "a trace must be text, not bytecode": b"ML\xefR",
    "a trace needs a named sequence": b"module {}",
    "it needs the name of a block": trace(GET.replace(', name = "B"', "")),
    "has no kernel with a body named 'other'": trace(GET.replace("main", "other")),
    "it takes 2 loops or blocks, not 1": trace(GET, "transform.tir.compute_at(%b)"),
}


@pytest.mark.parametrize("message", TRACES)
def test_a_bad_trace(message, tmp_path):
    (path := tmp_path / "trace.mlir").write_bytes(TRACES[message])
    with pytest.raises(rx.Error, match=message):
        tir.transform.ReplayTrace(trace=str(path))(rx.IRModule({"main": COPY()}))


def test_a_primitive_that_does_not_exist():
    sch = tir.Schedule(COPY())
    sch.get_block("B")
    [step] = sch.trace.insts
    with pytest.raises(tir.ScheduleError, match="there is no primitive named 'skew'"):
        type(sch.trace)((step._replace(primitive="skew"),), "").apply_to_schedule(sch)
