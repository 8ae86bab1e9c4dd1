"""Steps over many sequences, against a decoder in NumPy that has no cache."""

import copy
import dataclasses
import gc
import mmap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import relax_mlir as rx
from relax_mlir.llm import engine as engine_module
from relax_mlir.llm.cache import PAGE_LENGTH, PagePool
from relax_mlir.llm.config import Config, Layer, Rotary
from relax_mlir.llm.decoder import compile_decoder
from relax_mlir.llm.engine import Engine
from relax_mlir.llm.weights import Stored

# Ten heads share two, in teams of three and two. Half of each turns, and differently when long.
ROTARY = Rotary((1.0, 0.2, 0.03), 1.1, (0.5, 0.1, 0.01), short_context=400)
CONFIG = Config(
    "test",
    vocabulary=50,
    width=24,
    mlp_width=24,
    heads=10,
    key_heads=2,
    head_width=12,
    context=600,
    layers=(Layer(ROTARY, window=70), Layer(ROTARY)),
    norm_epsilon=1e-5,
    attention_scale=0.3,
    tied=True,
)
RANDOM = np.random.default_rng(0)
WEIGHTS = {
    name: (RANDOM.normal(len(shape) == 1, 0.2, shape)).astype("float32")
    for name, shape in CONFIG.shapes().items()
}


def expected(tokens):
    """The logits of every position. Keys and values are rounded, as in the cache."""
    count, weights = len(tokens), {name: w.astype(float) for name, w in WEIGHTS.items()}
    frequencies = ROTARY.long_frequencies if count > ROTARY.short_context else ROTARY.frequencies
    turns = ROTARY.factor * np.exp(1j * np.arange(count)[:, None] * frequencies)
    age = np.arange(count)[:, None] - np.arange(count)

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T

    def turn(x):
        pairs = (x[..., :3] + 1j * x[..., 3:6]) * turns
        return np.concatenate([pairs.real, pairs.imag, x[..., 6:]], -1)

    x = weights["model.embed_tokens.weight"][tokens]
    for index, layer in enumerate(CONFIG.layers):
        at = f"model.layers.{index}"
        y = norm(x, f"{at}.input_layernorm")
        q, k, v = (
            linear(y, f"{at}.self_attn.{part}_proj").reshape(count, -1, 12).swapaxes(0, 1)
            for part in "qkv"
        )
        k, v = (each.astype("float16").astype(float).repeat(5, 0) for each in (turn(k), v))
        shares = np.exp(0.3 * turn(q) @ k.swapaxes(1, 2))
        shares *= (age >= 0) & (age < (layer.window or count))
        y = (shares @ v / shares.sum(-1, keepdims=True)).swapaxes(0, 1).reshape(count, -1)
        x = x + linear(y, f"{at}.self_attn.o_proj")
        y = norm(x, f"{at}.post_attention_layernorm")
        gate, up = linear(y, f"{at}.mlp.gate_proj"), linear(y, f"{at}.mlp.up_proj")
        x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{at}.mlp.down_proj")
    return linear(norm(x, "model.norm"), "model.embed_tokens")


def assert_logits(logits, tokens):
    # A key or a value that rounds to the other float16 moves them by about this much.
    np.testing.assert_allclose(logits, expected(tokens)[-1], atol=1e-3)


def some(count, seed=0):
    return np.random.default_rng([seed, count]).integers(0, CONFIG.vocabulary, count).tolist()


@pytest.fixture(scope="module")
def executable():
    stored = {name: Stored("F32", values) for name, values in WEIGHTS.items()}
    return compile_decoder(CONFIG, stored, "f32", threads=2)


@pytest.fixture
def engine(executable):
    return Engine(CONFIG, executable)


def test_attention_is_an_online_softmax(executable):
    kernels = [each for each in executable.explain() if "attend_sequence" in each.kernel]
    assert len(kernels) == 2 and all("online softmax" in each.taken for each in kernels)


def test_a_sequence_in_steps_of_any_length(engine, executable):
    sequence = engine.start()
    for count in 1, 1, 7, 8, 46, 1, 1, 190, 1, 1, 3:
        logits = sequence.feed(some(count, len(sequence.tokens)))
        assert logits.dtype == np.float32
        assert_logits(logits, sequence.tokens)
    assert len(sequence.tokens) == 260 and executable.last_call.buffer_copies == 0


@pytest.mark.parametrize("chunk", [512, 23])
def test_sequences_of_different_lengths_together(engine, chunk, monkeypatch):
    monkeypatch.setattr(engine_module, "CHUNK_LENGTH", chunk)
    sequences = [engine.start() for _ in range(4)]
    for step, counts in enumerate([(1, 70, 9, 130), (60, 1, 1, 2), (1, 1, 1, 1), (5, 64)]):
        sequences.reverse()
        lists = [some(count, 4 * step + index) for index, count in enumerate(counts)]
        rows = engine.feed(sequences[: len(lists)], lists)
        for row, sequence in zip(rows, sequences[: len(lists)], strict=True):
            assert_logits(row, sequence.tokens)
    assert engine.feed([], []).shape == (0, CONFIG.vocabulary)


def test_the_logits_of_every_position(engine, monkeypatch):
    monkeypatch.setattr(engine_module, "CHUNK_LENGTH", 16)
    lists = [some(40), some(11)]
    logits = engine._feed([engine.start(), engine.start()], lists, every_position=True)
    np.testing.assert_allclose(logits, np.concatenate([expected(x) for x in lists]), atol=1e-3)


def test_truncating(engine):
    sequence, tokens = engine.start(), some(150)
    sequence.feed(tokens)
    for length in 150, 128, 65, 0:
        sequence.truncate(length)
        assert engine._pool.pages_in_use == -(-length // PAGE_LENGTH)
        assert_logits(sequence.feed([7, 8]), [*tokens[:length], 7, 8])
    for length in -1, 3, 1.0, None:
        with pytest.raises(rx.Error, match="of 2 tokens cannot be cut"):
            sequence.truncate(length)


def test_the_frequencies_change_at_all_positions(engine):
    sequence = engine.start()
    for tokens in some(400), [1], [2]:
        assert_logits(sequence.feed(tokens), sequence.tokens)
    sequence.truncate(90)
    assert_logits(sequence.feed([3]), sequence.tokens)


@pytest.mark.parametrize("is_viewed", [False, True])
def test_the_cache_grows_and_shrinks(engine, is_viewed):
    first = engine.start()
    first.feed(some(100))
    room, _view = len(engine._pool.array), is_viewed and engine._pool.array
    others = [engine.start() for _ in range(2 * room)]
    engine.feed(others, [[index % 50] for index in range(len(others))])
    assert len(engine._pool.array) > 2 * room
    assert_logits(others[-1].feed([5]), others[-1].tokens)
    del others
    gc.collect()
    assert engine._pool.pages_in_use == 2
    assert_logits(first.feed([5]), first.tokens)


def test_only_the_pages_in_use_take_memory():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    pool, pages = PagePool(dataclasses.replace(CONFIG, head_width=4096)), []
    before, page_bytes = resident(), pool.page_bytes
    pool.resize(pages, 8)
    pool.array[pages] = 1
    assert 7 * page_bytes < resident() - before < 10 * page_bytes
    pool.resize(pages, 1)
    assert resident() - before < 3 * page_bytes and (pool.array[pages] == 1).all()


def test_errors_leave_sequences_unchanged(engine, executable):
    a, b, foreign = engine.start(), engine.start(), Engine(CONFIG, executable).start()
    engine.feed([a, b], [some(5), some(9)])
    for sequences, lists, message in [
        ([a, b], [some(500), some(592)], "601 tokens are more than the model's context of 600"),
        ([a, b], [[1], [50]], "the token 50 is outside the vocabulary of 50"),
        ([a, b], [[1], [-1]], "the token -1 is outside"),
        ([a], [[2**70]], "is outside"),
        ([a, b], [[1], [1.0]], "a token must be an integer"),
        ([a, b], [[1], []], "at least one token"),
        ([a, b], [[1], "text"], "the tokens must be a list, not str"),
        ([a, b], [1, 2], "the tokens must be a list, not int"),
        ([a, b], [[1]], "2 sequences, but 1 lists"),
        ([a, a], [[1], [1]], "given twice"),
        ([a, foreign], [[1], [1]], "another model"),
        ([a, None], [[1], [1]], "not NoneType"),
        (a, [[1]], "the sequences must be a list"),
    ]:
        with pytest.raises(rx.Error, match=message):
            engine.feed(sequences, lists)
        assert (a.tokens, b.tokens, engine._pool.pages_in_use) == (some(5), some(9), 2)
    with pytest.raises(rx.Error, match="cannot be copied"):
        copy.copy(a)
    assert_logits(a.feed(np.array([3], "int32")), [*some(5), 3])
    assert_logits(b.feed(some(591)), some(9) + some(591))


def test_a_cache_beyond_the_memory_is_refused(executable):
    sequence = Engine(dataclasses.replace(CONFIG, head_width=1 << 34), executable).start()
    with pytest.raises(rx.Error, match="not enough memory for .* bytes of cache"):
        sequence.feed([1])


def test_an_interrupted_prompt_is_forgotten(engine, monkeypatch):
    sequence, forward, calls = engine.start(), engine._forward, []
    sequence.feed(some(5))

    def interrupted(*arrays):
        calls.append(forward(*arrays))
        if len(calls) == 2:
            raise KeyboardInterrupt
        return calls[-1]

    monkeypatch.setattr(engine_module, "CHUNK_LENGTH", 32)
    engine._forward = interrupted
    with pytest.raises(KeyboardInterrupt):
        sequence.feed(some(100))
    assert_logits(sequence.feed([1]), [*some(5), 1])


def test_threads_share_an_engine(engine):
    def converse(seed):
        sequence = engine.start()
        for token in some(70, seed):
            logits = sequence.feed([token])
        return logits

    with ThreadPoolExecutor(4) as pool:
        for seed, logits in enumerate(pool.map(converse, range(12))):
            assert_logits(logits, some(70, seed))
    assert engine._pool.pages_in_use == 0


def test_a_saved_decoder(executable, tmp_path):
    executable.save(tmp_path / "decoder.so")
    engine = Engine(CONFIG, rx.load(tmp_path / "decoder.so", threads=1))
    assert_logits(engine.start().feed(some(30)), some(30))


def test_on_a_gpu():
    stored = {name: Stored("F32", values) for name, values in WEIGHTS.items()}
    executable = compile_decoder(CONFIG, stored, target="vulkan")
    assert "attention" in {shader.schedule for shader in rx.vulkan.shaders(executable)}
    engine = Engine(CONFIG, executable)
    sequences = [engine.start() for _ in range(3)]
    # The second step outgrows the first pages.
    for step, counts in enumerate([(1, 70, 130), (200, 1, 2), (1, 1, 1)]):
        lists = [some(count, 3 * step + index) for index, count in enumerate(counts)]
        for row, sequence in zip(engine.feed(sequences, lists), sequences, strict=True):
            assert_logits(row, sequence.tokens)
    assert rx.vulkan.last_call(executable).downloaded_bytes == 3 * 4 * CONFIG.vocabulary
