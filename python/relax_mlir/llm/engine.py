"""Sequences, and the steps that advance any number of them together."""

from __future__ import annotations

import operator
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import vulkan
from ..errors import Error
from ..runtime import Executable
from .cache import PAGE_LENGTH, DevicePagePool, PagePool
from .config import Config

#: The most rows of one step, which bounds its scratch memory.
CHUNK_LENGTH = 512
#: From this size on, asking whether there is memory costs nothing beside filling it.
_LEAST_CHECKED_BYTES = 16 << 20


class Sequence:
    """The tokens that a model has been fed, and its cache of them. Dropping it frees the cache."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._tokens: list[int] = []
        self._pages: list[int] = []
        #: How many of the tokens the pages hold, and whether those turned by the long frequencies.
        self._cached, self._is_long = 0, False
        weakref.finalize(self, engine._drop, self._pages).atexit = False

    @property
    def tokens(self) -> list[int]:
        """A copy of all that it has been fed."""
        return list(self._tokens)

    def feed(self, tokens: Iterable[int]) -> NDArray[np.float32]:
        """Appends the tokens, and gives the logits of the one after them."""
        logits: NDArray[np.float32] = self._engine.feed([self], [tokens])[0]
        return logits

    def truncate(self, length: int) -> None:
        """Forgets all but its first `length` tokens."""
        with self._engine._exclusive():
            if not hasattr(length, "__index__") or not 0 <= length <= len(self._tokens):
                raise Error(f"a sequence of {len(self._tokens)} tokens cannot be cut to {length!r}")
            self._cached = min(self._cached, operator.index(length))
            del self._tokens[length:]
            self._engine._reserve(self, self._cached)

    def __reduce__(self) -> Any:
        raise Error("a sequence cannot be copied or pickled; feed its tokens to a new one")

    def __repr__(self) -> str:
        return f"<Sequence of {len(self._tokens)} tokens>"


class _Span(NamedTuple):
    """The rows that one sequence has in a step. The last `results` of them give logits."""

    sequence: Sequence
    past: int
    tokens: list[int]
    results: int


def _in_chunks(spans: list[_Span], length: int) -> Iterator[list[_Span]]:
    """The fewest steps of at most `length` rows. They are equal, so that none is very short."""
    total = sum(len(span.tokens) for span in spans)
    if total <= length:
        yield spans
        return
    length = -(-total // -(-total // length))
    chunk, room = list[_Span](), length
    for sequence, past, tokens, results in spans:
        done = 0
        while part := tokens[done : done + room]:
            later = len(tokens) - done - len(part)
            own = min(max(results - later, 0), len(part))
            chunk.append(_Span(sequence, past + done, part, own))
            done, room = done + len(part), room - len(part)
            if not room:
                yield chunk
                chunk, room = [], length
    if chunk:
        yield chunk


def _pages_for(length: int) -> int:
    return -(-length // PAGE_LENGTH)


def _listed(values: Iterable[Any], what: str) -> list[Any]:
    if isinstance(values, str | bytes) or not np.iterable(values):
        raise Error(f"{what} must be a list, not {type(values).__name__}")
    return list(values)


class Engine:
    """Runs what `compile_decoder` gave. Threads may share it, and their steps take turns."""

    def __init__(self, config: Config, executable: Executable) -> None:
        self.config, self.executable = config, executable
        self._forward = executable["forward"]
        self._is_on_gpu = bool(executable._artifact.interface.get("shaders"))
        self._pool = (DevicePagePool if self._is_on_gpu else PagePool)(config)
        self._short_context = config.layers[0].rotary.short_context or config.context
        self._lock = threading.Lock()
        self._dropped: deque[list[int]] = deque()

    def start(self) -> Sequence:
        return Sequence(self)

    def feed(
        self, sequences: Iterable[Sequence], token_lists: Iterable[Iterable[int]]
    ) -> NDArray[np.float32]:
        """Appends a list to each sequence, and gives a row of logits for each.

        After an error, no sequence has changed.
        """
        return self._feed(sequences, token_lists, every_position=False)

    def _feed(
        self,
        sequences: Iterable[Sequence],
        token_lists: Iterable[Iterable[int]],
        *,
        every_position: bool,
    ) -> NDArray[np.float32]:
        requests = self._requests(sequences, token_lists)
        if not requests:
            return np.empty((0, self.config.vocabulary), np.float32)
        with self._exclusive():
            self._check_room(requests)
            try:
                spans = [self._prepare(*request, every_position) for request in requests]
                logits = [self._step(chunk) for chunk in _in_chunks(spans, CHUNK_LENGTH)]
                result = logits[0] if len(logits) == 1 else np.concatenate(logits)
            except BaseException:
                for sequence, _ in requests:
                    self._reserve(sequence, sequence._cached)
                raise
            for sequence, tokens in requests:
                sequence._tokens += tokens
                sequence._cached = len(sequence._tokens)
        return result

    def _requests(
        self, sequences: Iterable[Sequence], token_lists: Iterable[Iterable[int]]
    ) -> list[tuple[Sequence, list[int]]]:
        given, lists = _listed(sequences, "the sequences"), _listed(token_lists, "the token lists")
        if len(given) != len(lists):
            raise Error(f"there are {len(given)} sequences, but {len(lists)} lists of tokens")
        for sequence in given:
            if not isinstance(sequence, Sequence):
                raise Error(f"expected what `start` gives, not {type(sequence).__name__}")
            if sequence._engine is not self:
                raise Error("this sequence belongs to another model")
        if len(set(given)) < len(given):
            raise Error("a sequence is given twice in one step")
        return list(zip(given, map(self._ids, lists), strict=True))

    def _ids(self, tokens: Iterable[int]) -> list[int]:
        listed, vocabulary = _listed(tokens, "the tokens"), self.config.vocabulary
        try:
            ids = list(map(operator.index, listed))
        except TypeError as error:
            raise Error(f"a token must be an integer: {error}") from None
        if not ids:
            raise Error("a sequence must be fed at least one token")
        for token in min(ids), max(ids):
            if not 0 <= token < vocabulary:
                raise Error(f"the token {token} is outside the vocabulary of {vocabulary}")
        return ids

    def _check_room(self, requests: list[tuple[Sequence, list[int]]]) -> None:
        lengths = [len(sequence._tokens) + len(tokens) for sequence, tokens in requests]
        if max(lengths) > (context := self.config.context):
            raise Error(f"{max(lengths)} tokens are more than the model's context of {context}")
        held = sum(len(sequence._pages) for sequence, _ in requests)
        size = (sum(map(_pages_for, lengths)) - held) * self._pool.page_bytes
        # The system would promise the pages, and end the process when they are filled.
        if size >= _LEAST_CHECKED_BYTES and not self.executable._artifact.library.has_memory(size):
            raise Error(f"there is not enough memory for {size:,} more bytes of cache")

    def _prepare(self, sequence: Sequence, tokens: list[int], every_position: bool) -> _Span:
        """Makes room for the tokens."""
        length = len(sequence._tokens) + len(tokens)
        # The frequencies change at all positions, so what was cached is computed again.
        if (length > self._short_context) != sequence._is_long:
            sequence._cached, sequence._is_long = 0, not sequence._is_long
        self._reserve(sequence, length)
        past, results = sequence._cached, len(tokens) if every_position else 1
        return _Span(sequence, past, sequence._tokens[past:] + tokens, results)

    def _reserve(self, sequence: Sequence, length: int) -> None:
        self._pool.resize(sequence._pages, _pages_for(length))

    def _step(self, chunk: list[_Span]) -> Any:
        rows: tuple[list[int], ...] = [], [], []
        spans, wanted = [], list[int]()
        pages = np.zeros((len(chunk), max(len(span.sequence._pages) for span in chunk)), np.int64)
        for index, (sequence, past, tokens, results) in enumerate(chunk):
            first, count = len(rows[0]), len(tokens)
            rows[0].extend(tokens)
            rows[1].extend(range(past, past + count))
            rows[2].extend([sequence._is_long] * count)
            spans.append((first, count, past))
            wanted.extend(range(first + count - results, first + count))
            pages[index, : len(sequence._pages)] = sequence._pages
        arrays = np.array(rows, np.int64), np.array(spans, np.int64), pages
        arguments = *arrays, np.array(wanted, np.int64), self._pool.array
        if self._is_on_gpu:
            return vulkan.call(self._forward, *arguments).numpy()
        return self._forward(*arguments)

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        finally:
            self._free_dropped()

    def _drop(self, pages: list[int]) -> None:
        self._dropped.append(pages)
        self._free_dropped()

    def _free_dropped(self) -> None:
        # The collector may drop a sequence within a step, so this must not wait for the lock.
        while self._dropped and self._lock.acquire(blocking=False):
            try:
                while self._dropped:
                    self._pool.resize(self._dropped.pop(), 0)
            finally:
                self._lock.release()
