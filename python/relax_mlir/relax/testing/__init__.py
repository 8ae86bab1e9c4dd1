"""The small model builder that the "Machine Learning Compilation" course uses."""

from . import nn

__all__ = ["nn"]
