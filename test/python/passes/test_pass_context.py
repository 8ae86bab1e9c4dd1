"""Targets, contexts, instruments, and passes written in Python."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, build, count, normal, tensor
from relax_mlir import relax, tir
from relax_mlir.relax import op, transform

x = tensor("x", [tir.Var("n"), 8])
MOD = build([x], lambda bb, x: op.exp(x @ relax.const(normal(8, 64))) + 1)


@rx.instrument.pass_instrument
class Recorder:
    def __init__(self, skip=None):
        self.events, self.skip = [], skip

    def enter_pass_ctx(self):
        self.events.append("enter")

    def exit_pass_ctx(self):
        self.events.append("exit")

    def should_run(self, mod, info):
        return info.name != self.skip

    def run_after_pass(self, mod, info):
        self.events.append(info.name)


def marking(name, **options):
    return transform.module_pass(lambda mod, _: mod.with_attr(name, 1), name=name, **options)


@pytest.mark.parametrize(
    ("settings", "ran"),
    [
        ({}, "ab"),
        ({"opt_level": 0}, "a"),
        ({"opt_level": 3}, "abc"),
        ({"required_pass": ["c"]}, "abc"),
        ({"disabled_pass": ["a"], "required_pass": ["a"]}, "b"),
        ({"instruments": [Recorder(skip="b")]}, "a"),
        ({"instruments": [Recorder(skip="b")], "required_pass": ["b"]}, "ab"),
    ],
)
def test_a_sequence_runs_what_the_context_enables(settings, ran):
    passes = [marking("a"), marking("b", opt_level=2), marking("c", opt_level=3)]
    with rx.PassContext(**settings):
        assert "".join(transform.Sequential(passes)(MOD).attrs) == ran


def test_a_required_pass_runs_first():
    result = transform.Sequential([marking("a", required=["LegalizeOps"])])(MOD)
    assert (count(result, "relax.exp"), result.attrs["a"]) == (0, 1)


def test_compile_obeys_the_context():
    recorder, timer = Recorder(), rx.instrument.PassTimingInstrument()
    with rx.PassContext(disabled_pass=["FuseOps"], instruments=[recorder, timer]):
        exe = rx.compile(MOD)
    assert_same(exe(normal(3, 8)), np.exp(normal(3, 8) @ normal(8, 64)) + 1)
    assert recorder.events[-3:] == ["relax-lower-to-llvm", "relax-compile", "exit"]
    assert "relax-pack-weights" in recorder.events
    assert "relax-fuse-ops" not in recorder.events
    assert sorted(time.name for time in timer.times) == sorted(recorder.events[1:-1])
    assert "ms    relax-legalize-ops" in timer.render()
    with rx.PassContext(opt_level=0, instruments=[recorder := Recorder()]):
        rx.compile(MOD)
    assert "relax-pack-weights" not in recorder.events


def test_watching_a_pipeline_does_not_change_it():
    output = io.StringIO()
    with rx.PassContext(instruments=[rx.instrument.PrintAfterAll(output)]):
        watched = rx.run_pipeline(MOD, "relax-compile{threads=2}")
    assert str(watched) == str(rx.run_pipeline(MOD, "relax-compile{threads=2}"))
    assert output.getvalue().endswith(f"// After relax-lower-to-llvm\n{watched}\n")


def test_config_reaches_python_passes_and_sets_options():
    stamp = transform.module_pass(lambda mod, context: mod.with_attr("k", context.config["k"]))
    placed, remarks = build([x], lambda bb, x: op.hint_on_device(x, "cpu")), []
    with rx.PassContext(config={"k": [1, 2], "RealizeVDevice": {"explain": True}}):
        assert stamp(MOD).attrs["k"] == [1, 2]
        rx.run_pipeline(placed, "relax-legalize", remarks=remarks)
    assert "'x' is on cpu:0" in remarks[0]


def test_the_target_reaches_the_passes_that_need_one():
    fused = rx.run_pipeline(MOD, "relax-legalize,relax-fuse")
    for cpu, lanes in (("x86-64", 4), ("x86-64-v4", 16)):
        with rx.Target(f"llvm -mcpu={cpu}") as target:
            assert rx.PassContext.current().target == target
            assert f"vector<{lanes}xf32>" in str(transform.Schedule()(fused))
            assert "vector<8xf32>" in str(transform.Schedule(cpu="x86-64-v3")(fused))
    assert rx.Target.current() is None
    assert rx.compile(MOD, {"kind": "cpu", "num-cores": 3}).threads == 3


def test_a_context_belongs_to_its_thread():
    with rx.PassContext(opt_level=0), ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: rx.PassContext.current().opt_level).result() == 2


def test_function_passes_stand_in_a_textual_pipeline(monkeypatch):
    monkeypatch.setattr(rx.transform.pipelines, "_python_passes", {})

    @tir.transform.prim_func_pass(opt_level=1)
    class Tag:
        def __init__(self, value):
            self.value = value

        def transform_function(self, function, mod, context):
            return function.with_attr("tag", self.value)

    rx.transform.register_pass(Tag("t"), "tag-kernels")
    result = rx.run_pipeline(MOD, "relax-legalize, tag-kernels, cse")
    tags = {name: dict(function.attrs) for name, function in result.functions.items()}
    assert tags == {"main": {}, **{name: {"tag": "t"} for name in ("matmul", "exp", "add")}}
    assert result["exp"].is_private


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: rx.PassContext(config={"f": print}), "config must be a number"),
        (lambda: rx.PassContext(instruments=[Recorder]), "an instrument is an object"),
        (lambda: rx.PassContext(disabled_pass="FuseOps"), "must be a list"),
        (lambda: rx.Target("cpu -mattr=+avx"), "unknown target option '-mattr"),
        (lambda: rx.Target("cpu -num-cores=0"), "threads must be"),
        (lambda: transform.function_pass(lambda *_: None)(MOD), "must return a Function"),
        (lambda: rx.transform.register_pass(marking("cse")), "already registered"),
        (lambda: MOD["main"].with_attr("callback", print), "'callback' must be a number"),
        (lambda: MOD.with_attr("model", rx.compile(MOD)), "'model' must be .* not Executable"),
    ],
)
def test_misuse(misuse, message):
    with pytest.raises(rx.Error, match=message):
        misuse()


def test_the_same_input_gives_the_same_bytes_in_any_process(tmp_path):
    script = """
import hashlib, pathlib, sys, relax_mlir as rx
for seed in range(4):
    mod, path = rx.testing.random_module(seed, 8), pathlib.Path(sys.argv[1])
    for thing in (mod, rx.compile(mod, threads=2)):
        thing.save(path)
        print(hashlib.sha256(path.read_bytes()).hexdigest(), rx.structural_hash(mod))
"""
    runs = [subprocess.check_output([sys.executable, "-c", script, tmp_path / n]) for n in "ab"]
    assert runs[0] == runs[1]
    assert len(set(runs[0].split())) == 12
