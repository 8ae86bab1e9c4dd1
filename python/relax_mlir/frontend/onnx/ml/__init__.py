"""The operators of `ai.onnx.ml`, in which scikit-learn's pipelines and boosted trees are saved."""

# Importing each of these adds its converters to the table.
from . import features, linear, trees  # noqa: F401
