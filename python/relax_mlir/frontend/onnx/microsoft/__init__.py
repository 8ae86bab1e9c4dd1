"""ONNX Runtime's own operators: what its optimisers, quantisers and model builder write."""

# Importing each of these adds its converters to the table.
from . import (  # noqa: F401
    activations,
    adopted,
    attention,
    blocks,
    dynamic,
    experts,
    grouped_attention,
    normalization,
    products,
    qlinear,
    rotary,
)
