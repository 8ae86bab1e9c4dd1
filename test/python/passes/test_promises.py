"""Every pass on every module, and the tools that hold a pass to its promises."""

import itertools
import os
import random
import subprocess

import hypothesis
import numpy as np
import pytest
from _relax_mlir import native

import relax_mlir as rx
from building import assert_same, build, count, normal, tensor
from relax_mlir import relax, testing, tir
from relax_mlir.relax import op, transform
from relax_mlir.testing import fuzzing
from relax_mlir.testing.checking import Baseline
from relax_mlir.testing.interpreter.operators import OPERATORS

n = tir.Var("n")
x = tensor("x", [n, 4])
PASSES = [info.name for info in rx.transform.registered_passes()]


@pytest.mark.parametrize("seed", range(16))
def test_a_slice_of_the_fuzzer_finds_no_fault(seed):
    report = fuzzing.fuzz(seed, PASSES)
    assert report.faults == []
    assert report.pairs >= 15


def test_the_fuzzer_tries_every_registered_pass():
    alone = {trial[-1] for seed in range(16) for trial in fuzzing._trials(seed, PASSES)}
    assert alone == set(PASSES)


@pytest.mark.parametrize("name", PASSES)
def test_every_pass_changes_a_generated_module_and_keeps_its_promises(name, generated):
    for seed, mod in enumerate(generated):
        if fuzzing.fires(name, mod, seed):
            break
    else:
        pytest.fail("the generator makes nothing that this pass changes")


@pytest.fixture(scope="module")
def generated():
    return [testing.random_module(seed) for seed in range(500)]


def test_the_generator_covers_every_registered_op(generated):
    seen = set().union(*map(relax.analysis.count_ops, generated))
    assert set(native.registered_ops(native.Context())) - seen == set()


def test_the_interpreter_runs_every_op_that_is_above_schedules(generated):
    seen = set()
    for mod in generated:
        ops = set(relax.analysis.count_ops(mod))
        if ops - seen and "vector<" not in str(mod):
            assert Baseline(mod)._interpret(mod), str(mod)
            seen |= ops
    assert set(native.registered_ops(native.Context())) - seen == {"tir.dot"}
    assert {f"relax.{name}" for name in OPERATORS} <= seen


@pytest.mark.parametrize(
    "feature",
    [
        "impure",
        "inout",
        "relax.external_code",
        "cpu:1",
        "meta_schedule.",
        "user.tag",
        ", 0]",
        "vector<",
        "} merge (",
    ],
)
def test_the_generator_has_a_feature(generated, feature):
    assert any(feature in str(mod) for mod in generated)


@pytest.mark.parametrize("seed", range(8))
def test_the_interpreter_agrees_with_numpy(seed):
    program = testing.random_program(seed)
    inputs = program.random_inputs(seed)
    expected = [array.astype(np.float32) for array in program.reference(*inputs)]
    assert_same(testing.interpret(program.mod, *inputs), expected, 1e-4)


def ops_of(copy, name):
    pending, found = [copy.operation], []
    while pending:
        operation = pending.pop(0)
        found += [operation] * (operation.name == name)
        pending += [o.operation for region in operation.regions for block in region for o in block]
    return found


@transform.module_pass
def dce_from_before_effects(copy, context):
    for operation in ops_of(copy, "relax.print"):
        operation.erase()


@transform.module_pass
def swap_operands(copy, context):
    for operation in ops_of(copy, "relax.subtract"):
        operation.operands[0], operation.operands[1] = operation.operands[1], operation.operands[0]


@transform.module_pass
def forgetful(copy, context):
    for operation in ops_of(copy, "tir.block"):
        if "user.tag" in operation.attributes:
            del operation.attributes["user.tag"]


@transform.module_pass
def cse_across_writes(copy, context):
    reads = ops_of(copy, "relax.to_tensor")
    for first, second in itertools.pairwise(reads):
        if first.operands[0] == second.operands[0] and first.parent == second.parent:
            second.results[0].replace_all_uses_with(first.results[0])


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (dce_from_before_effects, "the effects are"),
        (swap_operands, "changes what the module does"),
        (cse_across_writes, "changes what the module does"),
        (forgetful, "drops the attribute 'user.tag' of 'tir.block'"),
        (lambda mod: mod.with_attr("stamp", os.urandom(8).hex()), "another module the second time"),
        (lambda mod: rx.run_pipeline(mod, "relax-check-lowerable"), "fails on a valid module"),
    ],
)
def test_a_broken_pass_is_caught(broken, message):
    with pytest.raises(testing.BrokenPromiseError, match=rf"random_module\(\d+\).*{message}"):
        testing.check_pass(broken, count=200)


def test_a_sound_pass_passes_on_a_module_of_the_users():
    @transform.module_pass
    def commute(copy, context):
        [add] = ops_of(copy, "relax.add")
        add.operands[0], add.operands[1] = add.operands[1], add.operands[0]

    mod = build([x], lambda bb, x: x + op.exp(x))
    assert str(commute(mod)) != str(mod)
    testing.check_pass(commute, mod)
    testing.check_pass(commute, [mod], inputs=[normal(5, 4)])


def test_folding_constants_and_weights_keeps_the_promises():
    testing.check_pass(transform.FoldConstant(), count=12, seed=100)


def test_hypothesis_shrinks_a_module():
    sizes = []

    def has_a_branch(mod):
        sizes.extend([len(str(mod))] * (count(mod, "relax.if") > 0))
        return count(mod, "relax.if") > 0

    def shrinks_well(seed):
        sizes.clear()
        settings = hypothesis.settings(max_examples=300, database=None, deadline=None)
        start = random.Random(seed)
        found = hypothesis.find(testing.modules(8), has_a_branch, settings=settings, random=start)
        has_shrunk = len(str(found)) < max(sizes)
        return has_shrunk and sum(relax.analysis.count_ops(found).values()) < 30

    # Shrinking may end in a local minimum, and no seed fixes which: Hypothesis also draws on the
    # constants of whatever modules this process has imported.
    assert any(shrinks_well(seed) for seed in range(8))


def test_bisect_names_the_first_pass_that_changes_a_result():
    mod = build([x], lambda bb, x: x - op.exp(x) @ relax.const(normal(4, 4)))
    passes = ["cse,canonicalize", transform.Sequential([swap_operands, swap_operands])]
    culprit = testing.bisect(mod, passes, [normal(3, 4)])
    assert (culprit.name, culprit.index) == ("swap_operands", 2)
    assert "the result at [0, 0]" in culprit.difference
    assert not rx.structural_equal(culprit.before, culprit.after)
    assert testing.bisect(mod) is None


def test_trace_gives_each_value_by_name(capsys):
    def body(bb, x):
        with bb.dataflow():
            hidden = bb.emit(op.exp(x), "/enc/exp:0")
            out = bb.emit_output(hidden + hidden, "sum")
        bb.emit(op.print(format="once"))
        return bb.emit_loop(
            True, out, lambda y: (op.max(y) < 4, bb.emit(y * y, "square")), name_hint="last"
        )

    exe, zeros = rx.compile(build([x], body)), np.zeros((1, 4), np.float32)
    values = exe.trace(zeros)
    named = {name: value for name, value in values.items() if not name.startswith("%")}
    assert list(named) == ["/enc/exp:0", "sum", "square", "square@1", "last"]
    assert_same(list(named.values()), [zeros + value for value in (1, 2, 4, 16, 16)])
    assert len(values) == len(named) + 4
    assert capsys.readouterr().out == "once\n"


def test_a_loaded_model_says_why_it_cannot_be_traced(tmp_path):
    rx.compile(build([x], lambda bb, x: -x)).save(tmp_path / "model.so")
    with pytest.raises(rx.Error, match="a loaded model has no module"):
        rx.load(tmp_path / "model.so").trace(normal(1, 4))


def test_users_run_filecheck_tests_of_python_passes(tmp_path):
    suite = tmp_path / "my tésts"
    suite.mkdir()
    (suite / "lit.cfg.py").write_text(
        "from relax_mlir.testing.lit import configure\nconfigure(config)\n"
    )
    (suite / "passes.py").write_text(
        "import relax_mlir as rx\n"
        "@rx.transform.function_pass\n"
        "def mark_all(function, mod, context):\n"
        "    return function.with_attr('seen', 1)\n"
    )
    text = str(build([x], lambda bb, x: op.exp(x) + op.exp(x)))
    run = "// RUN: relax-opt --load-passes=%S/passes.py --mark-all --cse %s | FileCheck %s\n"
    checks = "// CHECK: user.seen = 1\n// CHECK: relax.exp\n// CHECK-NOT: relax.exp\n"
    (suite / "passes.mlir").write_text(run + checks + text)
    (suite / "fails.mlir").write_text(run + "// CHECK: user.seen = 2\n" + text)
    output = subprocess.run(["lit", "-a", suite], capture_output=True, text=True).stdout
    assert "PASS: relax :: passes.mlir" in output, output
    assert "FAIL: relax :: fails.mlir" in output
