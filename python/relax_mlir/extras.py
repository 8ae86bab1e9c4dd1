"""The packages that only some parts need, and that are not installed with this one."""

import importlib.util

from .errors import Error


class MissingExtraError(Error, ImportError):
    pass


def require(package: str, extra: str | None = None) -> None:
    if importlib.util.find_spec(package) is None:
        raise MissingExtraError(
            f"this needs {package}: pip install 'relax-mlir[{extra or package}]'"
        )
