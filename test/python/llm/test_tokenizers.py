"""Tokenizers that are built from GGUF, and chat templates."""

import json
import random
from pathlib import Path

import pytest
import tokenizers
from tokenizers import pre_tokenizers

import relax_mlir as rx
from language_models import write_parrot, write_parrot_gguf
from relax_mlir.llm.sources import open_source
from relax_mlir.llm.streaming import decoded
from relax_mlir.llm.template import ChatTemplate

CORPUS = (Path(__file__).parents[3] / "LICENSE").read_text().splitlines()
CORPUS += ["IT'S 1234567 of 2024's,\r\n\n  a/b;\n/ café CamelCase"] * 50
TEXTS = [*CORPUS[::9], CORPUS[-1], " two  spaces ", "\tnaïve 日本 🙂\n", "x<s>y </s> <think>z"]
#: From the tokenizer.json of Llama 3. Qwen's takes one digit at a time.
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def splitting(pattern):
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    return [pre_tokenizers.Split(tokenizers.Regex(pattern), "isolated"), to_bytes]


PRE_TOKENIZERS = {
    "gpt-2": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "smollm": [pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(add_prefix_space=False)],
    "llama-bpe": splitting(LLAMA3),
    "qwen2": splitting(LLAMA3.replace("{1,3}", "")),
}


def from_gguf(folder, **values):
    named = {f"tokenizer.ggml.{key}": value for key, value in values.items()}
    return open_source(write_parrot_gguf(folder / "model.gguf", named)).tokenizer()


def trained(pre_tokenizer, **options):
    """Its merges cross the bounds of words, so that a wrong cut shows."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=700, show_progress=False, **options)
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return tokenizer, sorted(model["vocab"], key=model["vocab"].get), model["merges"]


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_byte_level(tmp_path, name):
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    expected, tokens, merges = trained(to_bytes, initial_alphabet=alphabet)
    expected.pre_tokenizer = pre_tokenizers.Sequence(PRE_TOKENIZERS[name])
    expected.model.ignore_merges = name == "llama-bpe"
    expected.add_tokens(["<s>", "</s>", "<think>"])
    ours = from_gguf(
        tmp_path,
        pre=name,
        tokens=[*tokens, "<s>", "</s>", "<think>"],
        token_type=[1] * len(tokens) + [3, 3, 4],
        merges=[" ".join(pair) for pair in merges],
        bos_token_id=len(tokens),
    )
    for text in TEXTS:
        start = [len(tokens)] * (name == "llama-bpe")
        assert ours.encode(text) == start + expected.encode(text).ids
        plain = text.replace("<s>", "").replace("</s>", "")
        assert "".join(decoded(ours.encode(text), ours.decode)) == plain


def sentencepiece(text, scores):
    """Joins the neighbours that make the best piece, until none make any."""
    pieces = list(text.replace(" ", "▁"))
    while joins := [
        (-scores[joined], at)
        for at in range(len(pieces) - 1)
        if (joined := pieces[at] + pieces[at + 1]) in scores
    ]:
        at = min(joins)[1]
        pieces[at : at + 2] = [pieces[at] + pieces[at + 1]]
    return [
        each
        for piece in pieces
        for each in ([piece] if piece in scores else [f"<0x{b:02X}>" for b in piece.encode()])
    ]


@pytest.mark.parametrize("prefix", [" ", ""])
def test_sentencepiece(tmp_path, prefix):
    _, pieces, _ = trained(pre_tokenizers.Metaspace())
    # Ties between the ways to make a run of one character are broken otherwise.
    scores = {piece: -float(rank) for rank, piece in enumerate(pieces) if "▁▁" not in piece}
    pieces = random.Random(0).sample(sorted(scores), len(scores))
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *pieces]
    ours = from_gguf(
        tmp_path,
        model="llama",
        tokens=tokens,
        scores=[scores.get(token, 0.0) for token in tokens],
        token_type=[2, 3, 3] + [6] * 256 + [1] * len(pieces),
        eos_token_id=None,
        add_space_prefix=None if prefix else False,
    )
    assert ours.ends == {2}
    for text in filter(None, TEXTS[:-1]):
        ids = ours.encode(text)
        assert [tokens[each] for each in ids] == ["<s>", *sentencepiece(prefix + text, scores)]
        assert "".join(decoded(ids, ours.decode)) == text
    ids, start = ours.encode("the License"), ours.encode("the")
    assert "".join(decoded(ids[len(start) :], ours.decode, start)) == " License"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"model": None}, "has no tokenizer"),
        ({"model": "bert"}, "not 'bert'"),
        ({"pre": "viking"}, "not 'viking'"),
        ({"merges": ["no such"]}, "is damaged"),
        ({"token_type": [1]}, "a list of 258 numbers"),
        ({"eos_token_id": 258}, "'tokenizer.ggml.eos_token_id' in"),
    ],
)
def test_wrong_vocabularies(tmp_path, values, message):
    with pytest.raises(rx.Error, match=message):
        from_gguf(tmp_path, **values)


def test_a_folder_needs_a_tokenizer_only_for_text(tmp_path):
    source = open_source(write_parrot(tmp_path))
    (tmp_path / "generation_config.json").write_text('{"eos_token_id": [3, 4]}')
    (tmp_path / "tokenizer_config.json").unlink()
    assert source.tokenizer().ends == {3, 4}
    with pytest.raises(rx.Error, match="has no chat template"):
        source.tokenizer().encode_chat([])
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(rx.Error, match="cannot read .*tokenizer.json"):
        source.tokenizer()
    (tmp_path / "tokenizer.json").unlink()
    with pytest.raises(rx.Error, match="takes tokens but no text"):
        open_source(tmp_path).tokenizer()


def rendered(source):
    messages = [{"role": "user", "content": "<é>"}]
    return ChatTemplate(source, {"bos_token": "<s>"}, "file").render(messages)


def test_templates_have_what_transformers_gives_them():
    source = (
        "{{ bos_token }}{% for m in messages * 2 %}\n  {% generation %}\n{{ m.content | tojson }}"
        "{%- endgeneration %}{% break %}{% endfor %}{{ strftime_now('%%') }}{{ tools is none }}"
    )
    assert rendered(source) == '<s>"<é>"%True'


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{{ raise_exception('Roles must alternate') }}", "failed: Roles must alternate"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
        ("{{ raise_exception.__globals__['json'] }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{% include 'LICENSE' %}", "failed"),
        ("{% for %}", "is damaged"),
    ],
)
def test_templates_stay_in_their_sandbox(source, message):
    with pytest.raises(rx.Error, match=message):
        rendered(source)
