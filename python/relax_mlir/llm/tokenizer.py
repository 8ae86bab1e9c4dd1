"""From text and conversations to tokens, and back."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import Error
from ..extras import require

if TYPE_CHECKING:
    import tokenizers

    from .template import ChatTemplate

#: These end a turn in the families that have them, though many files list only one end.
_ENDS = (
    *("<|im_end|>", "<|endoftext|>", "<|end|>", "<end_of_turn>"),
    *("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
)


@contextlib.contextmanager
def reporting(problem: str) -> Iterator[None]:
    """`tokenizers` raises plain exceptions, and for a panic something that is not even that."""
    try:
        yield
    except (Error, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except BaseException as error:
        raise Error(f"{problem}: {error}") from None


class Tokenizer:
    def __init__(
        self,
        inner: tokenizers.Tokenizer,
        where: object,
        *,
        template: Callable[[], str],
        names: Mapping[str, str],
        ends: Iterable[int],
        start: Sequence[int] = (),
    ) -> None:
        """`names` has the tokens that a template may use. `start` comes before a plain text."""
        inner.no_truncation()
        inner.no_padding()
        self._inner, self._where, self._start = inner, where, start
        self._read_template, self._names = template, names
        added = inner.get_added_tokens_decoder().items()
        self.ends = frozenset([*ends, *(id_ for id_, token in added if token.content in _ENDS)])

    @functools.cached_property
    def template(self) -> ChatTemplate:
        require("jinja2", "llm")
        from .template import ChatTemplate

        if not (source := self._read_template()):
            raise Error(f"'{self._where}' has no chat template, so its prompt must be a string")
        return ChatTemplate(source, self._names, self._where)

    def _ids(self, text: str, add_special_tokens: bool) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the prompt is not valid Unicode: {error}") from None
        with reporting(f"the tokenizer of '{self._where}' failed"):
            ids: list[int] = self._inner.encode(text, add_special_tokens=add_special_tokens).ids
        return ids

    def encode(self, text: str) -> list[int]:
        return [*self._start, *self._ids(text, True)]

    def encode_chat(self, messages: Sequence[Mapping[str, Any]]) -> list[int]:
        """Up to where the assistant's answer starts."""
        return self._ids(self.template.render(messages), False)

    def decode(self, tokens: list[int]) -> str:
        with reporting(f"the tokenizer of '{self._where}' failed"):
            text: str = self._inner.decode(tokens, skip_special_tokens=True)
        return text
