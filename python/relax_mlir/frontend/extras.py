"""The packages that an importer needs, and that are not installed with this one."""

import importlib.util

from ..errors import Error


class MissingExtraError(Error, ImportError):
    pass


def require(package: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise MissingExtraError(f"this needs {package}: pip install 'relax-mlir[{package}]'")
