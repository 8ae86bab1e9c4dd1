"""Importing PyTorch programs."""

# ruff: noqa: E402
from ...extras import require

require("torch")

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    control_flow,
    elementwise,
    gamma,
    gradients,
    indexing,
    layers,
    layout,
    randomness,
    reductions,
    resizing,
)
from .call import Call, supported_operators
from .program import from_exported_program

__all__ = ["Call", "from_exported_program", "supported_operators"]
