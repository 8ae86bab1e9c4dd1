"""A language model, for tokens and for text."""

import collections
import collections.abc
import contextlib
import functools
import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import Error
from ..extras import require
from ..runtime import Executable, abi
from ..runtime.processor import thread_count
from . import streaming
from .compiled import executable_for
from .engine import Engine, Sequence
from .sampling import Sampler, as_count
from .sources import Source, open_source
from .tokenizer import Tokenizer

#: A text to continue, its tokens, or a conversation to answer.
type Prompt = str | collections.abc.Sequence[int] | collections.abc.Sequence[Mapping[str, Any]]


def _is_conversation(prompt: object) -> bool:
    return isinstance(prompt, list | tuple) and any(isinstance(x, Mapping) for x in prompt)


def _messages(prompt: Iterable[Any]) -> list[dict[str, Any]]:
    for index, message in enumerate(prompt):
        if not (
            isinstance(message, Mapping)
            and isinstance(message.get("role"), str)
            and isinstance(message.get("content"), str)
        ):
            raise Error(f"message {index} must be a dict with the strings 'role' and 'content'")
    return [dict(message) for message in prompt]


def _stops(stop: Any) -> list[str]:
    stops = [] if stop is None else list(stop) if isinstance(stop, list | tuple | set) else [stop]
    if not all(isinstance(each, str) and each for each in stops):
        raise Error(f"stop must be a string that is not empty, or a list of them, not {stop!r}")
    return stops


def _shared_length(first: list[int], second: list[int]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differences, min(len(first), len(second)))


class Model:
    """What `load` returns. Threads may share it, and their steps take turns."""

    def __init__(self, source: Source, executable: Executable) -> None:
        self._source, self._engine = source, Engine(source.config, executable)
        #: The sequence of the latest `generate`, whose start the next prompt may share.
        self._latest: collections.deque[Sequence] = collections.deque(maxlen=1)

    @property
    def context_length(self) -> int:
        """The most tokens of a sequence."""
        return self._source.config.context

    @property
    def vocabulary_size(self) -> int:
        return self._source.config.vocabulary

    @functools.cached_property
    def _tokenizer(self) -> Tokenizer:
        require("tokenizers", "llm")
        tokenizer = self._source.tokenizer()
        # Building it takes twice the memory that it keeps, and `free` holds on to some of that.
        abi.process.malloc_trim(0)
        return tokenizer

    def start(self) -> Sequence:
        """A sequence with no tokens yet."""
        return self._engine.start()

    def feed(
        self, sequences: Iterable[Sequence], token_lists: Iterable[Iterable[int]]
    ) -> NDArray[np.float32]:
        """Appends a list of any length to each sequence, and gives a row of logits for each."""
        return self._engine.feed(sequences, token_lists)

    def encode(self, prompt: Prompt) -> list[int]:
        """The tokens of a text, or of a conversation up to where the answer starts."""
        if isinstance(prompt, str):
            return self._tokenizer.encode(prompt)
        if _is_conversation(prompt):
            return self._tokenizer.encode_chat(_messages(prompt))
        if not isinstance(prompt, list | tuple | np.ndarray):
            raise Error(
                "a prompt is a string, a list of messages or a list of tokens, "
                f"not {type(prompt).__name__}"
            )
        return self._checked(prompt)

    def decode(self, tokens: Iterable[int]) -> str:
        """Special tokens are left out."""
        return self._tokenizer.decode(self._checked(tokens))

    def _checked(self, tokens: Any) -> list[int]:
        is_empty = isinstance(tokens, list | tuple) and not tokens
        return [] if is_empty else self._engine._ids(tokens)

    def generate(
        self,
        prompt: Prompt,
        max_tokens: int | None = None,
        *,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
        stop: str | collections.abc.Sequence[str] | None = None,
    ) -> Iterator[str]:
        """Continues a text, or answers messages such as `{"role": "user", "content": "Hi"}`.

        The text comes in pieces, until the model ends its turn, has made `max_tokens`, or writes
        one of `stop`, which is left out. A temperature of 0 takes the likeliest token. That is the
        default, unless `top_k`, `top_p` or `seed` is given, and then it is 1.

        What the prompt shares with the start of the last one and its answer is not computed again.
        """
        sampler, stops = Sampler(temperature, top_k, top_p, seed), _stops(stop)
        most = None if max_tokens is None else as_count(max_tokens, "max_tokens")
        tokenizer, tokens = self._tokenizer, self.encode(prompt)
        if not tokens:
            raise Error("the prompt is empty")
        if len(tokens) > self.context_length:
            raise Error(
                f"a prompt of {len(tokens)} tokens is past the model's context of "
                f"{self.context_length}"
            )
        # An answer starts afresh, while a continuation keeps the space before its first word.
        before = [] if _is_conversation(prompt) else tokens

        def pieces() -> Iterator[str]:
            with contextlib.closing(self._sampled(tokens, sampler, most)) as sampled:
                new = itertools.takewhile(lambda token: token not in tokenizer.ends, sampled)
                yield from streaming.until(streaming.decoded(new, tokenizer.decode, before), stops)

        return pieces()

    def _sampled(self, tokens: list[int], sampler: Sampler, most: int | None) -> Generator[int]:
        try:
            sequence = self._latest.pop()
        except IndexError:
            sequence = self.start()
        try:
            # The last token is always fed, for its logits.
            sequence.truncate(shared := _shared_length(sequence.tokens, tokens[:-1]))
            new = tokens[shared:]
            for _ in itertools.count() if most is None else range(most):
                new = [sampler(sequence.feed(new))]
                yield new[0]
        finally:
            self._latest.append(sequence)

    def __reduce__(self) -> Any:
        raise Error("a model cannot be copied or pickled; load it again, which uses the cache")

    def __repr__(self) -> str:
        config = self._source.config
        return f"<Model {config.architecture}, {len(config.layers)} layers of width {config.width}>"


def load(
    source: str | os.PathLike[str],
    precision: str | None = None,
    threads: int | None = None,
    *,
    target: str | None = None,
) -> Model:
    """Compiles a model for this machine, or finds it in the cache.

    `source` is a folder of safetensors with a config.json, a GGUF file, or on Hugging Face's hub
    "owner/name" or "owner/name/file.gguf". By default the weights run as they are stored, and those
    that are quantised take 8-bit activations. "f32" keeps the activations in floats, and "int8" and
    "int4" quantise weights that are wider. `threads` defaults to the process's cores. With `target`
    "vulkan" it runs on a GPU, where activations stay in floats.
    """
    if not isinstance(precision, str | None):
        raise Error(f"precision must be None or a string such as 'int8', not {precision!r}")
    if not isinstance(target, str | None):
        raise Error(f"target must be None or a string such as 'vulkan', not {target!r}")
    thread_count(threads)
    opened = open_source(source)
    return Model(opened, executable_for(opened, precision, threads, target))
