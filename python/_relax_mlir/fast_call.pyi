"""The extension built from lib/CAPI/FastCall.c."""

from typing import Any

def run(entry: bytes, arguments: tuple[Any, ...], /) -> Any: ...
