"""A name that a region assigns means afterwards what it means in Python, or is refused."""

import random
import textwrap

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same
from compiling import both_paths
from relax_mlir.script import from_source

X = np.array([3, -1, 4, -1, 5, -9, 2, 6], "float32")
KERNEL = '@T.prim_func\ndef main(A: T.Buffer((8,), "float32"), B: T.Buffer((4,), "float32")):\n'
FUNCTION = '@R.function\ndef main(x: R.Tensor((8,), "float32"), c: R.Tensor((), "bool")):\n'


def parsed(header, body):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return rx.IRModule({"main": from_source(header + body)})


def check_kernel(body, python=None, **options):
    """Against Python, which runs the same statements on arrays."""
    actual, expected = np.zeros(4, "float32"), np.zeros(4, "float32")
    exec(textwrap.dedent(python or body), {"A": X.copy(), "B": expected})
    mod = parsed(KERNEL, body)
    rx.compile(mod, **options)(X.copy(), actual)
    assert actual.tolist() == expected.tolist(), body
    rx.assert_structural_equal(from_source(mod.script()), mod)


@both_paths
@pytest.mark.parametrize(
    "body",
    [
        "t = 0\nfor i in range(8):\n  t = t + A[i]\nB[0] = t",
        "t = 0.5\nfor i in range(8):\n  t += A[i]\n  B[i % 4] = t",
        "t = A[0]\nif A[1] < 0:\n  t = A[2]\nB[0] = t",
        "if A[1] > 0:\n  t = A[2]\nelif A[0] > 0:\n  t = 7\nelse:\n  t = 1\nB[0] = t",
        "m, k = A[0], 0\nfor i in range(8):\n  if A[i] > m:\n    m, k = A[i], i\nB[0], B[1] = m, k",
        "a, b = 0, 1\nfor i in range(9):\n  a, b = b, a + b\nB[0] = a",
        "last = 0\nfor i in range(4):\n  B[i] = last\n  last = A[i]",
        "t = 1\nfor i in range(0):\n  t = 2\nB[0] = t",
        "t = 0\nfor w in (1, 2, 3):\n  t = t + w * A[w]\nB[0] = t",
        "for i in range(4):\n  t = 0\n  for k in range(2):\n    t += A[2 * i + k]\n  B[i] = t",
        "seen = False\nfor i in range(8):\n  seen = seen or A[i] > 5\nB[0] = seen",
        "t = 0\nfor i in range(4):\n  B[i] = (t := t + A[i])",
        "B[0], B[1] = A[0], A[1]\nB[0], B[1] = B[1], B[0]",
    ],
)
def test_a_kernel_means_what_python_means(body, options):
    check_kernel(body, **options)


@pytest.mark.parametrize(
    "loop",
    [
        "for i, j in T.grid(4, 2):\n  t = t + A[2 * i + j]",
        "for i in T.unroll(8):\n  t = t + A[i]",
        "for i in range(8):\n  with T.block('sum'):\n    k = T.axis.reduce(8, i)\n    t = t + A[k]",
    ],
)
def test_other_loops_in_order_hand_on_too(loop):
    check_kernel(f"t = T.float32(0)\n{loop}\nB[0] = t", "B[0] = A.sum()")


def random_statements(rng, depth=0, indices=("0", "5")):
    for _ in range(rng.randint(1, 3)):
        a, b, element = *rng.choices("pqr", k=2), f"A[{rng.choice(indices)}]"
        kind = rng.randrange(6 if depth < 3 else 3)
        if kind < 3:
            yield [f"{a} = {b} - {element}", f"{a} += {element}", f"B[3] += {a}"][kind]
            continue
        loop = f"for i{depth} in range({rng.randrange(4)}):"
        test = f"if {a} > {element}:"
        for head in [[loop], [test], [test, "else:"]][kind - 3]:
            inner = (*indices, f"i{depth}") if head == loop else indices
            yield head
            yield from ("  " + line for line in random_statements(rng, depth + 1, inner))


@pytest.mark.parametrize("seed", range(30))
def test_random_kernels(seed):
    lines = random_statements(random.Random(seed))
    check_kernel("\n".join(["p, q, r = 0, 1.5, A[2]", *lines, "B[0], B[1], B[2] = p, q, r"]))


def test_a_temporary_leaves_a_loop_parallel():
    body = "t = A[0]\nfor i in T.parallel(4):\n  t = A[i] * 2\n  B[i] = t"
    check_kernel(body, "B[:] = A[:4] * 2")


@pytest.mark.parametrize(
    ("body", "python"),
    [
        ("y = x\nif c:\n  y = y * 2.0\nreturn y", lambda c: X * 2 if c else X),
        (
            "y = x\nif c:\n  y = -x\n  z = x\nelse:\n  z = x + x\nreturn y + z",
            lambda c: X * (0 if c else 3),
        ),
        (
            "y = x\nwith R.dataflow():\n  y = y + x\n  z = y * x\n  R.output(z)\nreturn y + z",
            lambda c: 2 * X + 2 * X * X,
        ),
        (
            "y = x\nwith R.dataflow():\n  y = x + x\n  R.output(y)\n  y = y + x\nreturn y",
            lambda c: 3 * X,
        ),
        ("k = 2.0\nwith R.dataflow():\n  k = 3.0\nreturn x * k", lambda c: 3 * X),
        (
            "y = x\nfor n in R.loop(c, [R.const(0)]):\n  y += x\n  _ = R.yield_(n < 2, n + 1)\n"
            "return y",
            lambda c: X * (4 if c else 1),
        ),
    ],
)
def test_a_function_means_what_python_means(body, python):
    exe = rx.compile(parsed(FUNCTION, body))
    for c in (False, True):
        assert_same(exe(X, np.array(c)), python(c))


@pytest.mark.parametrize(
    ("header", "body", "message"),
    [
        (KERNEL, "t = 0\nfor i in T.parallel(8):\n  t = t + A[i]\nB[0] = t", "a parallel loop"),
        (KERNEL, "t = 0\nfor i in T.vectorized(8):\n  t = A[i]\nB[0] = t", "a vectorized loop"),
        (KERNEL, "if A[0] > 0:\n  t = A[1]\nB[0] = t", "no value before"),
        (KERNEL, "C = A\nif A[0] > 0:\n  C = B\nB[0] = C[0]", "only scalars"),
        (KERNEL, "i = 0\nfor i in range(4):\n  B[i] = 0\nB[i] = 1", "a loop that has ended"),
        (FUNCTION, "k = 2.0\nif c:\n  k = 3.0\nreturn x * k", "only Relax values"),
    ],
)
def test_what_cannot_be_handed_on_is_refused(header, body, message):
    with pytest.raises(rx.Error, match=message):
        parsed(header, body)
