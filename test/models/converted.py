"""Published models in the forms that ONNX Runtime's optimiser, quantisers and builder give them."""

import functools
import importlib.util
import logging
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from case import Case, made
from huggingface_hub import hf_hub_download
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from test_minilm import tokens


def published_minilm():
    return onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def fused(model, **choices):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    vars(options).update(choices)
    result = optimizer.optimize_model(model, "bert", 12, 384, options, opt_level=0).model
    if all(entry.domain != "com.microsoft" for entry in result.opset_import):
        result.opset_import.add(domain="com.microsoft", version=1)
    return result


def approximately_fused(model):
    return fused(model, enable_gelu_approximation=True, use_multi_head_attention=True)


def halved(model):
    from onnxruntime.transformers import float16

    return float16.convert_float_to_float16(model, keep_io_types=True)


def four_bits(model, **options):
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(model, **{"block_size": 32} | options)
    quantizer.process()
    return quantizer.model.model


def four_bit_qdq(model):
    newer = onnx.version_converter.convert_version(model, 21)
    newer.ir_version = 10
    return four_bits(newer, is_symmetric=True, quant_format=QuantFormat.QDQ)


def normal_floats(model):
    from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer

    quantizer = MatMulBnb4Quantizer(model, MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    return quantizer.model.model


def saving(convert):
    return lambda model, path: onnx.save(convert(model), path)


def dynamic_int8(model, path):
    """Without `reduce_range`, ONNX Runtime's sums of pairs saturate on processors without VNNI."""
    options = {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantization.quantize_dynamic(model, path, reduce_range=True, extra_options=options)


def saved_by_a_session(model, path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options)


class Examples:
    def __init__(self, feeds):
        self.get_next = functools.partial(next, iter(feeds), None)


def images():
    random = np.random.default_rng(0)
    return [{"inputs_0": random.standard_normal((n, 3, 224, 224), np.float32)} for n in (2, 1)]


def static_int8(form):
    def write(model, path):
        # The tool transposes some weights, and leaves their recorded shapes as they were.
        del model.graph.value_info[:]
        options = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
        quantization.quantize_static(model, path, Examples(images()), form, **options)

    return write


def exported_resnet():
    from zoo import MODELS

    return onnx.load(MODELS["resnet-50"].path(".onnx"))


def converted(name, source, write):
    def fill(folder):
        logging.disable(logging.WARNING)
        write(source(), folder / "model.onnx")

    return lambda: made(name.lower().replace(",", "").replace(" ", "-"), fill) / "model.onnx"


def built_smol():
    def fill(folder):
        # As a script, the builder does without its package's compiled half.
        package = Path(importlib.util.find_spec("onnxruntime_genai").origin).parent
        command = [sys.executable, package / "models" / "builder.py", "-p", "int4", "-e", "cpu"]
        command += ["-m", "HuggingFaceTB/SmolLM2-135M-Instruct", "-o", folder, "-c", folder / "hub"]
        command += ["--extra_options", "hf_token=false"]
        # It needs the toolchain's transformers, and not the older one of the clients.
        subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": ""})

    return made("smollm2-genai-int4", fill) / "model.onnx"


def decoder_feeds(past, new):
    """The past is what ONNX Runtime makes of the tokens before."""
    ids = np.arange(past + new)[None] * 37 % 1000 + 100
    session = onnxruntime.InferenceSession(built_smol())
    names = [each.name for each in session.get_inputs() if each.name.startswith("past")]
    cache = dict.fromkeys(names, np.zeros((1, 3, 0, 64), np.float32))

    def feed(start, end):
        return {"input_ids": ids[:, start:end], "attention_mask": np.ones((1, end), np.int64)}

    if past:
        presents = [name.replace("past_key_values", "present") for name in names]
        cache = dict(zip(names, session.run(presents, feed(0, past) | cache), strict=True))
    return [feed(past, past + new) | cache]


#: Where activations are rounded to bytes, a last digit that differs moves one by a whole step.
ROUNDED = 0.1
MINILM = {
    "float16": (saving(halved), 0.01),
    "dynamic int8": (dynamic_int8, ROUNDED),
    "4-bit": (saving(four_bits), 1e-4),
    "4-bit, accuracy level 4": (saving(functools.partial(four_bits, accuracy_level=4)), ROUNDED),
    "4-bit QDQ": (saving(four_bit_qdq), ROUNDED),
    "NF4": (saving(normal_floats), 1e-4),
    "fused": (saving(fused), 1e-4),
    "fused, FastGelu": (saving(approximately_fused), 1e-4),
    "fused, dynamic int8": (lambda model, path: dynamic_int8(fused(model), path), ROUNDED),
    "saved by a session": (saved_by_a_session, 1e-4),
}
CASES = [
    *(
        Case(
            name := f"MiniLM, {form}",
            converted(name, published_minilm, write),
            lambda: [tokens(3, 37), tokens(1, 128)],
            tolerance,
        )
        for form, (write, tolerance) in MINILM.items()
    ),
    Case("SmolLM2, GenAI int4, 128 tokens", built_smol, lambda: decoder_feeds(0, 128), ROUNDED),
    Case("SmolLM2, GenAI int4, one more", built_smol, lambda: decoder_feeds(128, 1), ROUNDED),
    *(
        Case(
            name := f"ResNet-50, {form.name}",
            converted(name, exported_resnet, static_int8(form)),
            images,
            ROUNDED,
        )
        for form in (QuantFormat.QDQ, QuantFormat.QOperator)
    ),
]
