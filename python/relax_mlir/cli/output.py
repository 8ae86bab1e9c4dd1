"""What commands write on standard output."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..errors import Error


class Report(NamedTuple):
    """What a command has to say, to a person and with `--json`."""

    text: str
    facts: Callable[[], dict[str, Any]]


def write(text: str) -> bool:
    """False if the reader has just gone away."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        try:
            sys.stdout.write(text)
        except UnicodeEncodeError:
            sys.stdout.write(text.encode(encoding, "replace").decode(encoding))
        sys.stdout.flush()
    except OSError as error:
        # Python would try again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise Error(f"cannot write to standard output: {error.strerror}") from None
        return False
    return True
