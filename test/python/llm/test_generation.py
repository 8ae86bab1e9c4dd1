"""Text in and out: `generate`, the cache of compiled models, and the commands."""

import io
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import relax_mlir as rx
from language_models import ANSWER, parrot_weights, write_parrot, write_parrot_gguf
from relax_mlir import llm
from relax_mlir.cli import main
from relax_mlir.llm import decoder
from relax_mlir.llm.sampling import Sampler

HELLO = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The parrot's files, and a cache that spares these tests from compiling it each time."""
    folder = tmp_path_factory.mktemp("parrot")
    write_parrot(folder / "parrot")
    write_parrot_gguf(folder / "é parrot.gguf")
    return folder


@pytest.fixture(autouse=True)
def at_home(home, monkeypatch):
    monkeypatch.chdir(home)
    monkeypatch.setenv("RELAX_CACHE_DIR", str(home / "cache"))


@pytest.fixture
def model():
    return llm.load("parrot")


@pytest.mark.parametrize("source", ["parrot", "é parrot.gguf"])
def test_pieces_are_whole_characters(source):
    model = llm.load(source)
    for prompt in HELLO, "\n", model.encode("\n"):
        assert list(model.generate(prompt)) == list(ANSWER)
    assert model.decode(model.encode(HELLO)) == "user\nHi\nassistant\n"
    assert (model.context_length, model.vocabulary_size) == (128, 258)


@pytest.mark.parametrize(
    ("options", "pieces"),
    [
        ({"max_tokens": 0}, []),
        ({"max_tokens": 3}, ["H", "é"]),
        ({"max_tokens": 2}, ["H", "\ufffd"]),
        ({"stop": "H"}, []),
        ({"stop": ["!", " w€"]}, ["H", "é"]),
        ({"stop": ["w", "é w"]}, ["H"]),
        ({"stop": "é wx"}, ["H", "é w€", "r", "d", "!"]),
        ({"stop": "d!?"}, [*"Hé w€r", "d!"]),
    ],
)
def test_limits_and_stops(model, options, pieces):
    assert list(model.generate("\n", **options)) == pieces


def test_a_conversation_feeds_only_what_is_new(model, monkeypatch):
    fed, feed = [], llm.Sequence.feed
    monkeypatch.setattr(llm.Sequence, "feed", lambda *args: fed.append(args[1]) or feed(*args))

    def first_fed(prompt):
        fed.clear()
        assert "".join(model.generate(prompt)) == ANSWER
        return model.decode(fed[0])

    more = [*HELLO, {"role": "assistant", "content": ANSWER}, {"role": "user", "content": "So?"}]
    assert first_fed(HELLO) == "user\nHi\nassistant\n"
    assert first_fed(more) == "\nuser\nSo?\nassistant\n"
    assert first_fed(HELLO) == "\n"
    next(model.generate(more))
    assert first_fed([{"role": "user", "content": "Ho"}]) == "o\nassistant\n"


def test_generators_take_turns(model):
    pairs = zip(model.generate("\n"), model.generate(HELLO), strict=True)
    assert list(pairs) == [(each, each) for each in ANSWER]
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(lambda n: "".join(model.generate("\n" * n)), range(1, 9))) == {ANSWER}


def test_a_seed_repeats_an_answer(model):
    def answer(seed):
        return "".join(model.generate("\n", 20, temperature=50, top_p=0.9, seed=seed))

    assert answer(1) == answer(1) != answer(2)


def test_past_the_context(model):
    with pytest.raises(rx.Error, match="a prompt of 129 tokens is past the model's context of 128"):
        model.generate("\n" * 129)
    pieces = model.generate("\n" * 128)
    assert next(pieces) == "H"
    with pytest.raises(rx.Error, match="the model's context of 128"):
        next(pieces)
    assert "".join(model.generate("\n")) == ANSWER


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"prompt": ""}, "the prompt is empty"),
        ({"prompt": b"Hi"}, "not bytes"),
        ({"prompt": HELLO[0]}, "not dict"),
        ({"prompt": ["Hi"]}, "a token must be an integer"),
        ({"prompt": [258]}, "outside the vocabulary"),
        ({"prompt": "\udc80"}, "not valid Unicode"),
        ({"prompt": [*HELLO, {"role": "user"}]}, "message 1 must be"),
        ({"max_tokens": -1}, "max_tokens must be"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"temperature": -1}, "temperature must be"),
        ({"top_p": 90}, "top_p must be a number from 0 to 1"),
        ({"top_k": 0.5}, "top_k must be"),
        ({"seed": "1"}, "seed must be"),
        ({"stop": [""]}, "stop must be"),
    ],
)
def test_wrong_arguments_fail_at_the_call(model, arguments, message):
    with pytest.raises(rx.Error, match=message):
        model.generate(**{"prompt": "Hi"} | arguments)


def test_wrong_options_of_load():
    for options, message in ({"precision": "int3"}, "int3"), ({"threads": 0}, "threads must be"):
        with pytest.raises(rx.Error, match=message):
            llm.load("parrot", **options)


@pytest.mark.parametrize(
    ("options", "shares"),
    [
        ({}, [1, 0, 0, 0]),
        ({"seed": 0}, [0.5, 0.3, 0.15, 0.05]),
        ({"seed": 0, "temperature": 0.5}, [0.25, 0.09, 0.0225, 0.0025]),
        ({"seed": 0, "temperature": 1e-9}, [1, 0, 0, 0]),
        ({"seed": 0, "top_k": 3}, [0.5, 0.3, 0.15, 0]),
        ({"seed": 0, "top_p": 0.81}, [0.5, 0.3, 0.15, 0]),
        ({"seed": 0, "top_p": 0.81, "top_k": 3}, [0.5, 0.3, 0, 0]),
        ({"seed": 0, "top_p": 0}, [1, 0, 0, 0]),
    ],
)
def test_tokens_are_drawn_by_their_shares(options, shares):
    logits, places = np.full(1000, -np.inf, "float32"), [999, 0, 256, 511]
    logits[places] = np.log([0.5, 0.3, 0.15, 0.05]) + 90
    sampler, expected = Sampler(**options), np.array(shares) / sum(shares)
    found = np.bincount([sampler(logits) for _ in range(2000)], minlength=1000)[places] / 2000
    assert found.sum() == pytest.approx(1)
    assert (abs(found - expected) <= 4 * np.sqrt(expected * (1 - expected) / 2000)).all()


def test_logits_that_are_no_numbers():
    with pytest.raises(rx.Error, match="a logit of nan"):
        Sampler()(np.array([1, np.nan], "float32"))


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    monkeypatch.setenv("RELAX_CACHE_DIR", str(tmp_path / "cache"))
    calls, compile_ = [], decoder.compile_decoder
    monkeypatch.setattr(decoder, "compile_decoder", lambda *a: calls.append(a) or compile_(*a))
    return calls


def test_the_cache_follows_the_files_and_survives_damage(tmp_path, compilations, monkeypatch):
    folder, models = write_parrot(tmp_path / "model"), tmp_path / "cache" / "models"

    def answer(**options):
        return "".join(llm.load(folder, **options).generate("\n")), len(compilations)

    assert answer() == answer() == (ANSWER, 1)
    [entry] = models.iterdir()
    data = bytearray(entry.read_bytes())
    data[-20000] ^= 1
    entry.write_bytes(data)
    assert answer() == answer() == (ANSWER, 2)

    # Neither the size nor the time of the file shows this change.
    before = (folder / "model.safetensors").stat()
    write_parrot(folder, parrot_weights("No"))
    os.utime(folder / "model.safetensors", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert answer() == ("No", 3) and len(list(models.iterdir())) == 1

    [entry] = models.iterdir()
    (models / f".{'0' * 16}.tmp").touch()
    os.utime(models / f".{'0' * 16}.tmp", (0, 0))
    monkeypatch.setattr(rx.model_cache, "_MOST_BYTES", entry.stat().st_size)
    assert answer(threads=3) == answer(threads=3) == ("No", 4)
    assert len(list(models.iterdir())) == 1 and not entry.exists()


@pytest.mark.parametrize("cache", ["", "a file"])
def test_with_no_cache_a_model_outlives_its_file(tmp_path, monkeypatch, cache):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RELAX_CACHE_DIR", cache)
    (tmp_path / "a file").touch()
    model = llm.load(path := write_parrot_gguf(tmp_path / "model.gguf"))
    path.write_bytes(b"")
    assert "".join(model.generate(HELLO)) == ANSWER and len(list(tmp_path.iterdir())) == 2


def test_a_cached_start_imports_no_compiler(model):
    program = (
        "import sys; from relax_mlir.cli import main; main(['chat', 'parrot', 'Hi']); "
        "print({'mlir', 'torch', 'transformers', '_relax_mlir.native'} & set(sys.modules))"
    )
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    output = subprocess.check_output([sys.executable, "-c", program], env=environment)
    assert output.decode("latin-1") == "Hé w?rd!\nset()\n"


def test_chat(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ufeffHi\r\n\nSo?"))
    assert main(["chat", "é parrot.gguf", "--system", "Be", "--stop", "€", "--json"]) == 0
    messages = json.loads(capsys.readouterr().out)["messages"]
    assert [each["content"] for each in messages] == ["Be", "Hi", "Hé w", "So?", "Hé w"]
    assert main(["chat", "parrot", "--max-tokens", "4", "Hi"]) == 0
    assert capsys.readouterr().out == "Hé \n"


def test_bench(capsys):
    arguments = ["--depth", "100", "--tokens", "3", "--sequences", "2", "--json"]
    assert main(["bench", "é parrot.gguf", *arguments]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["prompt"], facts["tokens"], facts["repeat"]) == (28, 3, 3)
    assert facts["prompt_tokens_per_second"] > 0 and facts["generated_tokens_per_second"] > 0
    assert main(["bench", "parrot", "--repeat", "1"]) == 0
    assert re.search(r"generating 64: [\d.]+ tokens/s", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chat", "missing.gguf"], "there is no 'missing.gguf'"),
        (["chat", "missing.gguf", "--top-p", "2"], "top_p must be"),
        (["chat", "parrot", "Hi" * 99], "past the model's context"),
        (["bench", "parrot", "--prompt", "129"], "past the model's context of 128"),
        (["bench", "parrot", "--tokens", "0"], "--tokens must be at least 1"),
        (["bench", "parrot", "--size", "n=1"], "--size cannot apply"),
        (["bench", "model.onnx", "--depth", "1"], "--depth is for language models"),
        (["run", "é parrot.gguf"], "is for 'relax chat'"),
    ],
)
def test_commands_fail_in_one_line(capsys, arguments, message):
    assert main(arguments) == 1
    error = capsys.readouterr().err
    assert message in error and error.count("\n") == 1
