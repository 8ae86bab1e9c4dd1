"""Random programs with effects and control flow, through random sequences of passes."""

import os
import random

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_close, normal, symbols, tensor
from relax_mlir import IRModule, relax, te, tir
from relax_mlir.relax import op

PASSES = [
    "canonicalize",
    "cse",
    "symbol-dce",
    "tir-insert-bounds-checks{all=true}",
    "relax-bind-dynamic-dims",
    "relax-dead-code-elimination",
    "relax-eliminate-common-subexpr",
    "relax-fold-shape-arithmetic",
    "relax-infer-purity",
    "relax-inline-private-functions",
    "relax-realize-vdevice",
    "relax-refine-types",
    "relax-share-kernels",
    "relax-to-non-dataflow",
    *["relax-legalize-ops", "relax-fuse-ops"] * 3,
    *["relax-lower-call-tir", "relax-static-plan-block-memory"] * 2,
]
CPUS = [rx.VDevice("cpu", 0), rx.VDevice("cpu", 1)]
log = []
rx.register_func("test.orders.log", lambda x: log.append(float(x.sum())), override=True)
rx.register_func("test.orders.same", lambda x: np.array(x), override=True)


def add_kernel():
    rows, columns = symbols("rows columns")
    k = tir.KernelBuilder()
    target, addend = k.buffer("target", [rows, columns]), k.buffer("addend", [rows, columns])
    with k.block(rows, columns) as at:
        target[at] = target[at] * 0.5 + addend[at]
    return k.get()


def two_results(a):
    k = te.reduce_axis((0, a.shape[1]))
    sums = te.compute([a.shape[0]], lambda i: te.sum(a[i, k], axis=k))
    flipped = te.compute(a.shape, lambda i, j: a[a.shape[0] - 1 - i, j])
    return [flipped, te.compute(a.shape, lambda i, j: a[i, j] - sums[i] * 0.1)]


class Writer:
    """Every value is a matrix of one shape, however little its type says of that.

    Each step gives a value and a function that computes it from `env`, which also holds the state.
    """

    def __init__(self, rng, bb, callees, flag, state=None):
        self.rng, self.bb, self.callees, self.flag, self.state = rng, bb, callees, flag, state

    def sequence(self, values, length, depth, in_dataflow=False):
        values, steps = list(values), []
        for _ in range(length):
            a, b = self.rng.choice(values[-2:]), self.rng.choice(values)
            choices = self.pure_steps(a, b)
            if depth and not in_dataflow:
                choices += self.region_steps(a, b, values, depth - 1) * 2
            if self.state is not None and not in_dataflow:
                choices += self.effect_steps(a) * 2
            expr, compute = self.rng.choice(choices)()
            values.append(self.bb.emit(expr + 0.0 if self.rng.random() < 0.1 else expr))
            steps.append((values[-1], compute))

        def run(env):
            for value, compute in steps:
                env[value] = compute(env)
            return env[values[-1]]

        return values[-1], run

    def pure_steps(self, a, b):
        bb, unsized = self.bb, relax.TensorStructInfo(ndim=2)

        def named(value):
            return bb.match_cast(value, relax.TensorStructInfo(symbols("p q")))

        def flipped_or_centred():
            first, second = bb.emit_te(two_results, named(a)), self.rng.random() < 0.5
            if second:
                return first[1], lambda e: e[a] - e[a].sum(1, keepdims=True) * 0.1
            return first[0], lambda e: e[a][::-1]

        def call():
            callee, run = self.rng.choice(self.callees)
            return callee(a, b, self.flag), lambda e: run(e[a], e[b], e["flag"])

        def forget():
            return relax.call_pure_packed("test.orders.same", a, sinfo_args=unsized), same

        def same(env):
            return env[a]

        def updated():
            kernel = bb.add_func(add_kernel(), "add")
            return relax.call_tir_inplace(kernel, [a, b]), lambda e: e[a] * 0.5 + e[b]

        def reshaped():
            shape = op.tensor_to_shape(op.shape_to_tensor(op.shape_of(b)))
            return op.reshape(op.flatten(a), shape), same

        return [
            lambda: (op.tanh(a + b), lambda e: np.tanh(e[a] + e[b])),
            lambda: (a - op.sum(b, 0) * 0.1, lambda e: e[a] - e[b].sum(0) * 0.1),
            lambda: (op.tanh(a @ op.permute_dims(b)) @ a, lambda e: np.tanh(e[a] @ e[b].T) @ e[a]),
            lambda: (op.permute_dims(-op.permute_dims(a)), lambda e: -e[a]),
            lambda: (op.ones(op.shape_of(a)), lambda e: np.ones_like(e[a])),
            lambda: (relax.Tuple([b, relax.Tuple([a])])[1][0], same),
            lambda: (named(a), same),
            lambda: (op.to_vdevice(op.hint_on_device(a, CPUS[1]), CPUS[0]), same),
            flipped_or_centred,
            forget,
            updated,
            reshaped,
            *[call] * 2 * bool(self.callees),
        ]

    def region_steps(self, a, b, values, depth):
        bb, runs = self.bb, []

        def inner(values, **options):
            result, run = self.sequence(values, self.rng.randint(1, 3), depth, **options)
            runs.append(run)
            return result

        def dataflow():
            with bb.dataflow():
                result = bb.emit_output(inner(values, in_dataflow=True))
            return result, runs[0]

        def branch():
            result = bb.emit_if(self.flag, lambda: inner(values), lambda: inner([b]))
            return result, lambda e: runs[0 if e["flag"] else 1](e)

        def loop():
            def body(value, count):
                runs.append(value)
                return count < 1, [inner([*values, value]), count + 1]

            def run(env):
                env[runs[0]] = env[a]
                for _ in range(2 * env["flag"]):
                    env[runs[0]] = runs[1](env)
                return env[runs[0]]

            count = bb.emit(relax.const(0, "int32"))
            infos = [relax.TensorStructInfo(ndim=2), count.struct_info]
            return bb.emit_loop(self.flag, [a, count], body, infos)[0], run

        return [dataflow, branch, loop]

    def effect_steps(self, a):
        def logged():
            self.bb.emit(relax.call_packed("test.orders.log", a))
            return a, lambda e: (e["log"].append(e[a].sum()), e[a])[1]

        def accumulated():
            def run(env):
                env["state"] = env["state"] * 0.5 + env[a]
                return env["state"]

            self.bb.emit(self.bb.add_func(add_kernel(), "add")(self.state, a))
            return op.to_tensor(self.state), run

        return [logged, accumulated, lambda: (op.to_tensor(self.state), lambda e: e["state"])]


def random_program(rng):
    bb, callees = relax.BlockBuilder(vdevices=CPUS), []
    for name in ("inner", "outer", "main"):
        shape = [rng.choice([size, size, 3]) for size in symbols("n m")]
        shape = shape if name == "main" else rng.choice([symbols("m n"), [None, None]])
        params = [tensor("x", shape), tensor("y", shape), tensor("flag", [], "bool")]
        if name == "main":
            params.append(relax.Var("state", relax.BufferStructInfo(shape, access="inout")))
        with bb.function(name, params, private=name != "main") as function:
            writer = Writer(rng, bb, list(callees), *params[2:])
            result, run = writer.sequence(params[:2], 7 if name == "main" else 2, depth=2)
            bb.emit_func_output(result)

        def call(x, y, flag, env=None, params=params, run=run):
            env = {} if env is None else env
            env |= {params[0]: x, params[1]: y, "flag": flag}
            return run(env)

        callees.append((function, call))
    return bb.get(), shape, call


@pytest.mark.parametrize("seed", range(int(os.environ.get("RX_TEST_PROGRAMS", "12"))))
def test_any_order_of_passes_keeps_results_and_effects(seed):
    rng = random.Random(seed)
    mod, shape, reference = random_program(rng)
    # A size that turns out to be constant must not disturb any later pass.
    bindings = {size.name: rng.choice([1, 4]) for size in shape if isinstance(size, tir.Var)}
    bindings = {name: value for name, value in bindings.items() if rng.random() < 0.3}
    steps = [rng.choice(PASSES) for _ in range(8)]
    for name, value in bindings.items():
        step = f"relax-bind-symbolic-vars{{bindings={name}={value} function=main}}"
        steps.insert(rng.randrange(len(steps)), step)
    mod = rx.run_pipeline(mod, ",".join(steps))
    rx.assert_structural_equal(IRModule.parse(str(mod)), mod)

    run = rx.compile(mod, schedule=seed % 2 == 0)
    for flag, free in [(True, 5), (False, 2), (True, 1), (True, 0)]:
        sizes = [s if isinstance(s, int) else bindings.get(s.name, free) for s in shape]
        x, y, state = (normal(*sizes, seed=index) for index in range(3))
        env = {"state": state.astype(float), "log": []}
        expected = reference(x.astype(float), y.astype(float), flag, env)
        log.clear()
        assert_close(run(x, y, np.array(flag), state), expected, 1e-3)
        assert_close(state, env["state"], 1e-3)
        assert_close(np.array(log), env["log"], 1e-3)
        np.testing.assert_array_equal(x, normal(*sizes))
