"""Generated code on disk, and compiling in parts."""

import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relax_mlir as rx
from building import assert_same, normal
from compiling import module_of
from damage import damaged
from relax_mlir import cache, codegen, relax

X = normal(3, 8)


def scaled(factor):
    return module_of(lambda bb, x: x @ relax.const(normal(8, 16) * factor), x=["n", 8])


@pytest.fixture
def generations(tmp_path, monkeypatch):
    """One entry for each time that machine code is generated."""
    calls, emit = [], codegen.native.emit_objects
    monkeypatch.setenv("RELAX_CACHE_DIR", str(tmp_path / "my cäche"))
    monkeypatch.setattr(codegen, "_LEAST_CACHED_SECONDS", 0)
    monkeypatch.setattr(codegen.native, "emit_objects", lambda *a: calls.append(a) or emit(*a))
    return calls


def test_only_the_same_module_and_options_share_an_entry(generations):
    variants = [(1, {}), (2, {}), (1, {"threads": 7}), (1, {"target": "cpu -mcpu=x86-64"})]
    for factor, options in variants * 2:
        assert_same(rx.compile(scaled(factor), **options)(X), X @ normal(8, 16) * factor)
    assert len(generations) == len(variants)


def test_a_damaged_entry_is_never_used(generations, tmp_path):
    mod, choose = scaled(1), random.Random(0)
    rx.compile(mod)
    [entry] = tmp_path.glob("*/*")
    whole, code = entry.read_bytes(), cache.read(entry)
    for _ in range(500):
        entry.write_bytes(damaged(whole, choose))
        assert cache.read(entry) in (None, code)
    entry.write_bytes(whole[:100])
    assert_same(rx.compile(mod)(X), X @ normal(8, 16))
    assert (len(generations), cache.read(entry)) == (2, code)


def test_writers_may_race(generations, tmp_path):
    mod = scaled(1)
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(lambda _: rx.compile(mod)(X), range(8))), [X @ normal(8, 16)] * 8)
    assert len(list(tmp_path.glob("*/*"))) == 1


def test_a_cache_that_cannot_be_written_only_costs_time(generations, tmp_path):
    (tmp_path / "my cäche").write_text("a file")
    assert_same(rx.compile(scaled(1))(X), X @ normal(8, 16))


def test_the_oldest_entries_make_room(generations, tmp_path, monkeypatch):
    rx.compile(scaled(1))
    [first] = tmp_path.glob("*/*")
    monkeypatch.setattr(cache, "_MOST_BYTES", first.stat().st_size * 1.5)
    rx.compile(scaled(2))
    assert [entry == first for entry in tmp_path.glob("*/*")] == [False]


def test_a_large_module_is_compiled_in_parts_whatever_the_number_of_threads():
    weights = [normal(8 + i, 9 + i, seed=i) / 3 for i in range(12)]

    def body(bb, x):
        for weight in weights:
            x = bb.emit(relax.op.tanh(x @ relax.const(weight)))
        return x

    mod, expected = module_of(body, x=["n", 8]), X
    for weight in weights:
        expected = np.tanh(expected @ weight)
    assert_same(rx.compile(mod)(X), expected, 1e-4)
    lowered = rx.run_pipeline(mod, "relax-compile")._module
    alone, together = (codegen.native.emit_objects(lowered, "native", n)[0] for n in (1, 4))
    assert len(alone) > 1
    assert alone == together
