"""A tokenizer from the vocabulary in a GGUF file."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import Error
from .gguf_file import Strings
from .settings import Settings
from .tokenizer import Tokenizer, reporting

if TYPE_CHECKING:
    import tokenizers

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_SPACE = "\u2581"

_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED = rf"{_LEAD}(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
_WORD = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+"


def _pattern(word: str, most_digits: int, after_signs: str = "") -> str:
    signs = rf" ?[^\s\p{{L}}\p{{N}}]+[\r\n{after_signs}]*"
    return rf"{word}|\p{{N}}{{1,{most_digits}}}|{signs}|\s*[\r\n]+|\s+(?!\S)|\s+"


_LLAMA3 = ("llama3", "llama-v3", "llama-bpe", "falcon3")
_QWEN = ("qwen2", "deepseek-r1-qwen")
#: For each pre-tokenizer, the patterns that cut a text into words, one after the other.
_SPLITS = {
    **dict.fromkeys(("gpt-2", "phi-2", "mpt", "olmo"), (_GPT2,)),
    **dict.fromkeys(("smollm", "starcoder", "refact", "command-r"), (r"\p{N}", _GPT2)),
    **dict.fromkeys((*_LLAMA3, "dbrx", "smaug-bpe"), (_pattern(_WORD, 3),)),
    **dict.fromkeys((*_QWEN, "stablelm2"), (_pattern(_WORD, 1),)),
    "tekken": (_pattern(_CASED, 1, "/"),),
    "gpt-4o": (_pattern(f"{_CASED}{_CONTRACTION}?", 3, "/"),),
}
#: These take a word that is in the vocabulary whole, and by default start a text with a token.
_WHOLE_WORDS = (*_LLAMA3, "tekken")


def _strings(ggml: Settings, key: str) -> list[str]:
    return ggml.typed(key, Strings, "a list of strings").decoded()


def _for_each_token(ggml: Settings, key: str, count: int, default: int) -> Any:
    values = ggml.get(key, np.full(count, default))
    if not isinstance(values, np.ndarray) or len(values) != count:
        raise ggml.wrong(key, f"a list of {count} numbers")
    return values


def _byte_level(ggml: Settings, ids: dict[str, int]) -> tokenizers.Tokenizer:
    from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

    if (name := ggml.text("pre", "gpt-2").replace("default", "gpt-2")) not in _SPLITS:
        raise ggml.wrong("pre", f"one of {', '.join(_SPLITS)}")
    merges = [merge.partition(" ")[::2] for merge in _strings(ggml, "merges")]
    tokenizer = Tokenizer(models.BPE(ids, merges, ignore_merges=name in _WHOLE_WORDS))
    if name in _QWEN:
        tokenizer.normalizer = normalizers.NFC()
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in _SPLITS[name]]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def _sentencepiece(
    ggml: Settings, tokens: list[str], ids: dict[str, int], types: Any
) -> tokenizers.Tokenizer:
    """It joins the neighbours that make the best-scored token, which is BPE in that order."""
    from tokenizers import Tokenizer, decoders, models, normalizers

    scores = _for_each_token(ggml, "scores", len(tokens), 0).astype(np.float64)
    order = np.argsort(-scores, kind="stable")
    merges = [
        (token[:cut], token[cut:])
        for token in map(tokens.__getitem__, order[types[order] == _NORMAL].tolist())
        for cut in range(1, len(token))
        if token[:cut] in ids and token[cut:] in ids
    ]
    unknown = next((tokens[index] for index in np.flatnonzero(types == _UNKNOWN)), None)
    tokenizer = Tokenizer(
        models.BPE(ids, merges, unk_token=unknown, fuse_unk=True, byte_fallback=True)
    )
    has_prefix = ggml.flag("add_space_prefix", True)
    tokenizer.normalizer = normalizers.Sequence(
        [*[normalizers.Prepend(_SPACE)] * has_prefix, normalizers.Replace(" ", _SPACE)]
    )
    steps = [decoders.Replace(_SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*steps, *[decoders.Strip(" ", 1, 0)] * has_prefix])
    return tokenizer


def read_tokenizer(settings: Settings, architecture: str) -> Tokenizer:
    """`settings` has the keys under "tokenizer."."""
    from tokenizers import AddedToken

    ggml = settings.under("ggml.")
    if (kind := ggml.text("model", "none")) in ("none", "no_vocab"):
        raise Error(f"'{settings.where}' has no tokenizer, so it takes tokens but no text")
    if kind not in ("gpt2", "llama"):
        raise ggml.wrong("model", "gpt2 or llama")
    tokens, is_pieces = _strings(ggml, "tokens"), kind == "llama"
    ids = {token: index for index, token in enumerate(tokens)}
    types = _for_each_token(ggml, "token_type", len(tokens), _NORMAL)

    def token(name: str, default: int) -> int | None:
        if (key := f"{name}_token_id") not in ggml:
            return default if is_pieces and 0 <= default < len(tokens) else None
        return ggml.size(key, least=0, most=len(tokens) - 1)

    def added(index: int) -> AddedToken:
        text = tokens[index]
        # Phi-3's markers swallow the space after them, which its file does not record.
        strips = is_pieces and architecture == "phi3"
        strips &= text not in ("<unk>", "<s>", "<|endoftext|>")
        special = bool(types[index] != _USER_DEFINED)
        return AddedToken(text, special=special, normalized=False, rstrip=strips)

    with reporting(f"the tokenizer in '{settings.where}' is damaged"):
        inner = _sentencepiece(ggml, tokens, ids, types) if is_pieces else _byte_level(ggml, ids)
        marked = np.flatnonzero((types >= _UNKNOWN) & (types <= _USER_DEFINED))
        inner.add_tokens([added(index) for index in marked.tolist()])
    first, last = token("bos", 1), token("eos", 2)
    starts = ggml.flag("add_bos_token", is_pieces or ggml.text("pre", "") in _WHOLE_WORDS)
    named = {"bos_token": first, "eos_token": last}
    return Tokenizer(
        inner,
        settings.where,
        template=lambda: settings.text("chat_template", ""),
        names={name: tokens[index] for name, index in named.items() if index is not None},
        ends=[each for each in (last, token("eot", -1), token("eom", -1)) if each is not None],
        start=[first] if starts and first is not None else [],
    )
