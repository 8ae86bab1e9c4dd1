"""The tuner's bookkeeping. How fast its winners are is for the benchmark."""

import json
import math

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, normal
from compiling import module_of
from relax_mlir import relax, te, tir
from relax_mlir.cli import main
from relax_mlir.relax import op
from relax_mlir.tuning import hints, search, trial

WEIGHT, X = normal(96, 48, seed=1), normal(37, 96)


def model():
    return module_of(lambda _, x: op.nn.relu(x @ relax.const(WEIGHT)), x=["n", 96])


def stencil():
    a = te.placeholder((18, 66), name="A")
    b = te.compute((16, 64), lambda i, j: a[i, j + 1] + a[i + 1, j] + a[i + 2, j + 2], "B")
    return te.create_prim_func([a, b])


def tiled(sch):
    _, j = sch.get_loops(sch.get_block("B"))
    sch.vectorize(sch.split(j, sch.sample_perfect_tile(j, 2, 8))[1])


@pytest.fixture
def trials(monkeypatch):
    """Searches get so many trials, whatever their time, and every candidate is the faster."""

    def limit(count):
        monkeypatch.setattr(search._Search, "goes_on", lambda self: self._trials < count)

    monkeypatch.setattr(search, "_MARGIN", math.inf)
    return limit


def test_winners_are_hints_that_a_file_keeps(trials, tmp_path):
    trials(2)
    path = tmp_path / "née à.json"
    tuned = rx.tune(model(), {"x": X}, database=path, threads=1)
    [(key, winner)] = json.loads(path.read_text())["winners"].items()
    assert tuned.get_attr("tir.schedules") == {key: winner} and "/1/" in key
    exe = rx.compile(tuned, threads=1)
    assert any("tuned hints" in kernel.taken for kernel in exe.explain())
    assert_same(exe(X[:5]), np.maximum(X[:5] @ WEIGHT, 0), 1e-4)
    assert not any("tuned hints" in k.taken for k in rx.compile(tuned, threads=2).explain())
    assert not rx.run_pipeline(tuned, "relax-strip-hints").attrs

    trials(0)
    path.write_text(path.read_text().replace("\n", "\r\n"), "utf-8-sig")
    rx.assert_structural_equal(rx.tune(model(), [X], 0, path, threads=1), tuned)


def test_every_candidate_is_right():
    def body(bb, x):
        return op.nn.softmax(op.permute_dims(x) @ x + 1, 0)

    mod, x = module_of(body, x=["n", 40]).with_attr("tir.schedules", {}), normal(300, 40) / 9
    exe = rx.compile(mod, threads=2)
    [facts] = exe.explain()._tunable.values()
    loops = list(map(hints.Loop.read, facts["loops"]))
    candidates = list(hints.neighbours(loops, [loop.default for loop in loops]))
    assert len(candidates) > 40
    for candidate in candidates[::7]:
        other = rx.compile(mod.with_attr("tir.schedules", {facts["key"]: candidate}), threads=2)
        assert_same(other(x), exe(x))


def test_a_candidate_with_other_results_is_rejected(trials, monkeypatch):
    trials(2)
    monkeypatch.setattr(search, "agree", lambda *_: False)
    assert rx.tune(model(), [X]).get_attr("tir.schedules") == {}
    assert trial.agree([X * (1 + 1e-6)], [X]) and not trial.agree([X * 1.01], [X])


def test_a_space_of_your_own(trials, tmp_path):
    trials(3)
    a, b, path = normal(18, 66), np.zeros((16, 64), "float32"), tmp_path / "tuning.json"
    tuned = rx.tune(stencil(), [a, b], database=path, space=tiled)
    assert not b.any()
    rx.compile(tuned)(a, b)
    assert_same(b, a[:-2, 1:-1] + a[1:-1, :-2] + a[2:, 2:])
    trials(0)
    rx.assert_structural_equal(rx.tune(stencil(), [a, b], 0, path, space=tiled), tuned)
    with pytest.raises(rx.Error, match=r"no schedule of the space.*'C'"):
        rx.tune(stencil(), [a, b], space=lambda sch: sch.get_block("C"))


def test_sampling():
    def draws(seed):
        sch = tir.Schedule(stencil(), seed=seed)
        _, j = sch.get_loops("B")
        return (
            sch.sample_perfect_tile(j, 3, 4),
            sch.sample_partitioned_tile(j, 3, 1, 8),
            sch.get(sch.sample_categorical([3, 5, 7], [0.5, 0, 0.5])),
        )

    every = list(map(draws, range(20)))
    assert every[3] == draws(3) and {pick for *_, pick in every} == {3, 7}
    for tile, parts, _ in every:
        assert math.prod(tile) == math.prod(parts) == 64 and tile[2] <= 4
        assert parts[1] * parts[2] % 8 == 0
    sch = tir.Schedule(stencil())
    assert sch.sample_compute_location("B") is None
    with pytest.raises(tir.ScheduleError, match=r"\[3, 5\] is not among the choices"):
        sch.sample_perfect_tile(sch.get_loops("B")[0], 2, decision=[3, 5])


@pytest.mark.parametrize("content", ["", "[]", '{"winners": {}}', "\xff"])
def test_another_file_is_not_overwritten(tmp_path, content):
    (path := tmp_path / "notes.json").write_text(content, "latin-1")
    with pytest.raises(rx.Error, match="is not a tuning database"):
        rx.tune(model(), [X], database=path)
    assert path.read_text("latin-1") == content


def test_the_command(tmp_path, capsys):
    model().save(source := tmp_path / "model.rx")
    arguments = ["tune", str(source), "--size", "n=9", "--seconds", "0", "--json"]
    assert main(arguments) == 1 and "would be lost" in capsys.readouterr().err
    assert main([*arguments, "-o", str(tmp_path / "model.so")]) == 0
    assert json.loads(capsys.readouterr().out)["speedup"] == 1
    assert_same(rx.load(tmp_path / "model.so")(X), np.maximum(X @ WEIGHT, 0), 1e-4)
