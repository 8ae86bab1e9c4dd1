"""From tokens, as they come, to pieces of text that will not have to be taken back."""

from collections.abc import Callable, Iterable, Iterator, Sequence


def decoded(
    tokens: Iterable[int], decode: Callable[[list[int]], str], before: Sequence[int] = ()
) -> Iterator[str]:
    """A token may be a part of a character, and its text may depend on the tokens `before` it.

    So each is decoded after those that gave the last piece, and their text is then cut off.
    """
    window = list(before)
    given, shown = len(window), len(decode(window))
    for token in tokens:
        window.append(token)
        text = decode(window)
        if len(text) > shown and not text.endswith("\ufffd"):
            yield text[shown:]
            window = window[given:]
            given, shown = len(window), len(decode(window))
    if rest := decode(window)[shown:]:
        yield rest


def _unsettled(text: str, stop: str) -> int:
    """The length of the longest end of `text` that `stop` starts with."""
    sizes = range(min(len(text), len(stop) - 1), 0, -1)
    return next((size for size in sizes if text.endswith(stop[:size])), 0)


def until(pieces: Iterable[str], stops: Sequence[str]) -> Iterator[str]:
    """The text before the first of `stops`. What may be the start of one is held back."""
    held = ""
    for piece in pieces:
        held += piece
        found = [held.index(stop) for stop in stops if stop in held]
        unsettled = max((_unsettled(held, stop) for stop in stops), default=0)
        if end := min(found, default=len(held) - unsettled):
            yield held[:end]
        if found:
            return
        held = held[end:]
    if held:
        yield held
