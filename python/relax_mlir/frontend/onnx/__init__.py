"""Importing ONNX models."""

from . import activations, arithmetic, control_flow, indexing, normalization, reductions, shapes  # noqa: F401 (each fills the table of converters)
from .backend import Backend
from .graph import from_onnx
from .node import supported_operators

__all__ = ["Backend", "from_onnx", "supported_operators"]
