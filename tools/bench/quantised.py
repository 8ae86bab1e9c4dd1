"""Narrower forms of the workloads: as published, or else as ONNX Runtime's tools make them."""

import logging
from typing import Any

import onnx
from model import minilm_path
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from workloads import MINILM, RESULTS, Model


class _OneExample:
    def __init__(self, inputs: dict[str, Any]) -> None:
        self._left = iter([inputs])

    def get_next(self) -> dict[str, Any] | None:
        return next(self._left, None)


def half_path(model: Model) -> str:
    """In float16, but for its inputs and results."""
    path = RESULTS.with_name(f"{model.name}-float16.onnx")
    logging.disable(logging.WARNING)
    onnx.save(convert_float_to_float16(onnx.load(model.path()), keep_io_types=True), path)
    return str(path)


def quantised_path(model: Model, inputs: list[Any], static: bool) -> str:
    """A static form is calibrated on `inputs`, and has pairs of Quantize- and DequantizeLinear."""
    if model is MINILM and not static:
        return minilm_path("model_quantized")
    path = RESULTS.with_name(f"{model.name}-{'static' if static else 'dynamic'}.onnx")
    graph, unsigned = onnx.load(model.path()), quantization.QuantType.QUInt8
    # The tools transpose some weights, and leave their recorded shapes as they were.
    del graph.graph.value_info[:]
    logging.disable(logging.WARNING)
    if static:
        names = (each.name for each in graph.graph.input)
        example = _OneExample(dict(zip(names, inputs, strict=True)))
        layers = ["MatMul"] if model is MINILM else None
        quantization.quantize_static(
            graph,
            path,
            example,
            op_types_to_quantize=layers,
            per_channel=graph.opset_import[0].version >= 13,
            activation_type=unsigned,
            extra_options={"MatMulConstBOnly": True},
        )
    else:
        quantization.quantize_dynamic(graph, path, weight_type=unsigned)
    return str(path)
