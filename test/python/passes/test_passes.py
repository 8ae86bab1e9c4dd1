"""Running passes from Python. Those tests that walk the registry cover a new pass unasked."""

import contextlib
import gc
import os
import re
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, normal, tensor
from relax_mlir import relax, te, tir
from relax_mlir.relax import op, transform
from relax_mlir.relax.analysis import count_ops
from relax_mlir.testing import random_program
from relax_mlir.testing.fuzzing import EXITS

n = tir.Var("n")
x = tensor("x", [n, 8])
log = []
rx.register_func("passes.log", lambda a: log.append(np.array(a)), override=True)


def layers(bb, x):
    with bb.dataflow():
        hidden = bb.emit(op.nn.relu(x @ relax.const(normal(8, 16)) + 1))
        bb.emit(op.exp(hidden), "unused")
        flat = bb.match_cast(op.flatten(hidden), relax.TensorStructInfo([tir.Var("k")]))
        doubled = bb.emit_te(lambda a: te.compute(a.shape, lambda i: a[i] * 2), flat)
        sizes = op.shape_to_tensor(op.shape_of(x))
        return bb.emit_output([doubled + flat, op.nn.softmax(x + x) + (x + x), sizes])


def effects(bb, x):
    kernel = tir.KernelBuilder()
    data = kernel.buffer("data", [n, 8])
    with kernel.block(n, 8) as at:
        data[at] = data[at] + 1
    increment = bb.add_func(kernel.get(), "increment")

    buffer = bb.emit(op.to_buffer(x + x))
    before = bb.emit(op.to_tensor(buffer))
    for _ in range(2):
        bb.emit(op.call_packed("passes.log", before))
        bb.emit(increment(buffer))
    bb.emit(op.assert_op(op.max(x) < 100))
    return before, op.to_tensor(buffer), op.call_tir_inplace(increment, x + x), x + x


def control_flow(bb, x):
    i, y = tensor("i", [], "int32"), tensor("y", [tir.Var("m"), 8])
    with bb.function("power", [y, i], ret_struct_info=y.struct_info, private=True) as power:
        bb.emit_func_output(relax.If(i > 0, power(y, i - 1) * y, op.ones_like(y)))
    with bb.function("swap", [y], private=True) as swap:
        bb.emit_func_output(op.permute_dims(y))

    def step(grown, count):
        bb.emit(op.call_packed("passes.log", count))
        return count < 1, [op.concat([grown, x]), count + 1]

    infos = [relax.TensorStructInfo([None, 8]), i.struct_info]
    grown, count = bb.emit_loop(True, [x, relax.const(0)], step, infos)
    return power(x, count), swap(x), relax.If(op.sum(x) > 0, -grown, op.reshape(x, [-1, 8]))


def devices(bb, x):
    weight = bb.emit(relax.const(normal(8, 8), name="shared"))
    first = bb.emit(op.hint_on_device(x, "cpu:0") @ weight)
    return op.hint_on_device(first, "cpu:1") @ weight, first


CORPUS = {body.__name__: build([x], body) for body in (layers, effects, control_flow, devices)}
PASSES = [info.name for info in rx.transform.registered_passes()]
OPTIONS = {"relax-update-vdevice": "{index=1 device=cpu:2}"}
STAGES = ["", "relax-legalize", "relax-legalize,relax-fuse,relax-bufferize"]


def snapshot(mod):
    weights = {name: array.tobytes() for name, array in mod.params.items()}
    infos = {name: repr(function.struct_info) for name, function in mod.functions.items()}
    return mod.text(locations=True), weights, infos, repr(x)


def attempt(mod, name):
    """Only code generation may refuse a module, when that is at too early a stage for it."""
    refusals = [rx.Error] * (name in ("relax-check-lowerable", "relax-lower-to-llvm", *EXITS))
    options = OPTIONS.get(name, "") if mod.vdevices else ""
    with contextlib.suppress(*refusals):
        return rx.run_pipeline(mod, name + options)


def observe(mod):
    exe = rx.compile(mod, schedule=False)
    log.clear()
    return [exe(normal(3, 8)), exe(-normal(3, 8)), list(log)]


@pytest.fixture(scope="module")
def corpus():
    """Each program at each stage, with what it gives."""
    staged = []
    for mod in CORPUS.values():
        expected = observe(mod)
        staged += [(rx.run_pipeline(mod, stage), expected) for stage in STAGES]
    return staged


@pytest.mark.parametrize("name", [name for name in PASSES if name not in EXITS])
def test_a_pass_never_changes_its_input_and_keeps_results(corpus, name):
    accepted = 0
    for mod, expected in corpus:
        sharer = rx.IRModule({"other": mod["main"]})
        before = snapshot(mod), snapshot(sharer)
        result = attempt(mod, name)
        assert (snapshot(mod), snapshot(sharer)) == before
        if result is None:
            continue
        accepted += 1
        for key in set(result.params) & set(mod.params):
            assert np.shares_memory(result.params[key], mod.params[key])
        text = str(result)
        rx.assert_structural_equal(rx.IRModule.parse(text, result.params), result)
        if "main" in result and text != str(mod):
            assert_same(observe(result), expected, 1e-2 if "mixed-precision" in name else 1e-5)
    assert accepted


@pytest.mark.parametrize("name", PASSES)
def test_a_pipeline_that_fails_after_a_pass_leaves_its_input(corpus, name):
    for mod, _ in corpus:
        before = snapshot(mod)
        with pytest.raises(rx.Error):
            rx.run_pipeline(mod, f"{name},relax-update-vdevice{{index=9 device=cpu}}")
        assert snapshot(mod) == before


def test_threads_run_all_passes_on_one_module_at_once(corpus):
    jobs = [(mod, name) for mod, _ in corpus for name in PASSES]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda job: str(attempt(*job)), jobs))
    assert together == [str(attempt(*job)) for job in jobs]


def test_a_pipeline_releases_the_gil():
    events = []

    def work():
        for _ in range(5000):
            if not events:
                rx.run_pipeline(CORPUS["layers"], "relax-legalize")
        events.append("worker")

    # With so long an interval, this thread runs only if the worker lets go by itself.
    worker, interval = threading.Thread(target=work), sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker.start()
        events.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert events == ["main", "worker"]


def test_dropping_a_module_and_its_descendants_frees_their_context():
    mod = build([x], layers)
    descendant, context = rx.run_pipeline(mod, "cse"), weakref.ref(mod._module.context)
    del mod
    gc.collect()
    assert "relax.matmul" in str(descendant)
    del descendant
    gc.collect()
    assert context() is None


def test_each_thread_gets_its_own_errors():
    def fail(index):
        with pytest.raises(rx.Error) as error:
            transform.BindSymbolicVars({f"absent{index}": 1})(CORPUS["layers"])
        return re.findall(r"absent\d+", str(error.value))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fail, range(100))) == [[f"absent{i}"] for i in range(100)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_pipelines_run_after_fork():
    expected = str(rx.run_pipeline(CORPUS["control_flow"], "relax-legalize"))
    if (child := os.fork()) == 0:
        os._exit(str(rx.run_pipeline(CORPUS["control_flow"], "relax-legalize")) != expected)
    assert os.waitpid(child, 0)[1] == 0


def test_python_and_relax_opt_have_the_same_passes():
    listing = subprocess.check_output(["relax-opt", "--help"], text=True).partition("Passes:")[2]
    assert sorted(re.findall(r"^ {6}--([\w-]+)", listing, re.MULTILINE)) == PASSES
    named = [*dir(transform), *dir(tir.transform)]
    spellings = {name.lower() for name in named}
    for prefix, _, rest in (name.partition("-") for name in PASSES):
        assert prefix not in ("relax", "tir") or rest.replace("-", "") in spellings
    assert {"LowerCallTIR", "RealizeVDevice", "InsertBoundsChecks"} <= set(named)


@pytest.mark.parametrize(
    ("pipeline", "message"),
    [
        ("cse,nothing", "no pass named 'nothing'"),
        ("inline", "no pass named 'inline'"),
        ("cse{colour=1}", "invalid pipeline"),
        ("builtin.module(" * 5000, "invalid pipeline"),
        (None, "must be a string"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_pipelines(pipeline, message):
    with pytest.raises(rx.Error, match=message):
        rx.run_pipeline(CORPUS["layers"], pipeline)


def test_remarks_on_request():
    remarks = []
    transform.RealizeVDevice()(CORPUS["devices"], remarks=remarks)
    assert remarks == []
    transform.RealizeVDevice(explain=True)(CORPUS["devices"], remarks=remarks)
    assert re.match(r".*remark: 'x' is on cpu:0\n.*test_passes.py:\d+:\d+: note", remarks[0])


def test_bind_symbolic_vars_tells_two_vars_of_one_name_apart():
    other = tir.Var("n")
    mod = build([x, tensor("y", [other, 8])], lambda bb, x, y: op.concat([x, y]))
    assert transform.BindSymbolicVars({other: 3})(mod)["main"].ret_struct_info.shape == [n + 3, 8]
    assert transform.BindSymbolicVars({"n": 2, other: 3}, "main")(mod)[
        "main"
    ].ret_struct_info.shape == [5, 8]


def test_bind_params():
    params = [
        x,
        tensor("w", [8, tir.Var("m")]),
        tensor("b", []),
        relax.Var("s", relax.PrimStructInfo("int32")),
    ]
    mod, weight = build(params, lambda bb, x, w, b, s: [x @ w + b, s]), normal(8, 16)
    bind = transform.BindParams("main", {params[1]: weight, "b": 2, "s": 7})
    weight[:] = 0
    bound = bind(mod)
    assert (list(bound.params), bound["main"].param_names) == (["w"], ["x"])
    assert bound["main"].ret_struct_info.fields[0].shape == [n, 16]
    result, scalar = rx.compile(bound)(normal(2, 8))
    assert_same(result, normal(2, 8) @ normal(8, 16) + 2)
    assert scalar == 7
    for params, message in (({"v": 1}, "no parameter 'v'"), ({"w": normal(7, 2)}, "'w'")):
        with pytest.raises(rx.Error, match=message):
            transform.BindParams("main", params)(mod)


def test_update_vdevice():
    device = rx.VDevice("cuda", 0, "shared", {"arch": "sm_90"})
    assert transform.UpdateVDevice(device, 1)(CORPUS["devices"]).vdevices[1] == device


def test_a_python_pass_edits_a_private_copy():
    mod = build([x], lambda bb, x: op.nn.softmax(x, 1))
    before, kept = str(mod), []

    @transform.module_pass(opt_level=0)
    def across_rows(copy, context):
        from mlir import ir

        copy["original"] = copy["main"]
        [softmax, _] = copy.operation.regions[0].blocks[0].operations[0].regions[0].blocks[0]
        softmax.attributes["axis"] = ir.IntegerAttr.get(softmax.attributes["axis"].type, 0)
        kept.append(softmax)

    result = transform.Sequential([across_rows, transform.DeadCodeElimination()])(mod)
    gc.collect()
    del kept[0].attributes["axis"]
    assert str(mod) == before
    exe, ones = rx.compile(result), np.ones((2, 8), np.float32)
    assert_same([exe["main"](ones), exe["original"](ones)], [ones / 2, ones / 8])


def test_a_python_pass_that_breaks_its_copy_is_named():
    @transform.module_pass
    def careless(copy, context):
        copy.operation.regions[0].blocks[0].operations[0].attributes.__delitem__("access")

    with pytest.raises(rx.Error, match="the pass 'careless' made an invalid module"):
        careless(CORPUS["layers"])


def test_a_weight_on_two_devices_is_duplicated_and_a_value_is_copied_once():
    def body(bb, x):
        weight = bb.emit(relax.const(normal(8, 8), name="w"))
        first = bb.emit(x @ weight, "first")
        return bb.emit(first @ weight, "far1"), bb.emit(op.exp(first), "far2")

    placed = rx.place(build([x], body), {"far*": "cpu:1", "first": "cpu:0"})
    counts = count_ops(transform.RealizeVDevice()(placed))
    assert (counts["relax.to_vdevice"], counts["relax.weight"]) == (1, 2)


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_agree_tuned_plain_and_in_numpy(seed):
    program = random_program(seed)
    tuned, plain = (rx.compile(program.mod, schedule=flag) for flag in (True, False))
    for sizes in range(3):
        inputs = program.random_inputs(sizes)
        expected = [array.astype(np.float32) for array in program.reference(*inputs)]
        assert_same(plain(*inputs), expected, 1e-4)
        assert_same(tuned(*inputs), expected, 1e-4)
