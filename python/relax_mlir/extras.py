"""The packages that only some parts need, and that are not installed with this one."""

import importlib.util

from .errors import Error

#: The wheel of the runtime has only the part of this package that runs compiled models.
HAS_COMPILER = importlib.util.find_spec(".compiler", __package__) is not None


class MissingExtraError(Error, ImportError):
    pass


def require(package: str, extra: str | None = None) -> None:
    if importlib.util.find_spec(package) is None:
        raise MissingExtraError(
            f"this needs {package}: pip install 'relax-mlir[{extra or package}]'"
        )


def require_compiler(what: str) -> None:
    if not HAS_COMPILER:
        raise MissingExtraError(
            f"{what} needs the compiler, and only relax-mlir-runtime is installed. Install "
            "relax-mlir, on Python 3.12, or compile the model elsewhere and load the file here"
        )
