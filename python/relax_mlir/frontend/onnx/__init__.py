"""Importing ONNX models."""

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    activations,
    arithmetic,
    control_flow,
    definitions,
    einsum,
    indexing,
    normalization,
    reductions,
    shapes,
)
from .backend import Backend
from .graph import from_onnx
from .node import supported_operators

__all__ = ["Backend", "from_onnx", "supported_operators"]
