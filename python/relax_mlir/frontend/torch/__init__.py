"""Importing PyTorch programs."""

# ruff: noqa: E402
from ...extras import require

require("torch")

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    bags,
    complex_numbers,
    control_flow,
    elementwise,
    experts,
    gamma,
    gradients,
    indexing,
    layers,
    layout,
    linalg,
    randomness,
    reductions,
    resizing,
    special,
)
from .call import Call, supported_operators
from .program import from_exported_program

__all__ = ["Call", "from_exported_program", "supported_operators"]
