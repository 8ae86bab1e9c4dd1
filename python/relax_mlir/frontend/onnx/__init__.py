"""Importing ONNX models."""

# ruff: noqa: E402
from ...extras import require

require("onnx")

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control_flow,
    images,
    indexing,
    matrices,
    microsoft,
    normalization,
    quantization,
    randomness,
    recurrent,
    reductions,
    sequences,
    shapes,
    signals,
    windows,
)
from .backend import Backend
from .definitions import supported_operators
from .graph import from_onnx
from .node import Node, register_converter
from .session import InferenceSession

__all__ = [
    "Backend",
    "InferenceSession",
    "Node",
    "from_onnx",
    "register_converter",
    "supported_operators",
]
