"""all-MiniLM-L6-v2 as linalg, lowered by `mlir-opt` and run by upstream's execution engine."""

import numpy as np
from huggingface_hub import hf_hub_download
from test_minilm import tokens

import relax_mlir as rx
import upstream
from relax_mlir.frontend.onnx import from_onnx


def test_upstream_gives_our_results_at_two_shapes():
    mod = from_onnx(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    ours, theirs = rx.compile(mod), upstream.load(rx.to_linalg(mod))
    for inputs in (tokens(1, 5), tokens(2, 9)):
        [result] = theirs(*map(inputs.get, mod["main"].param_names))
        np.testing.assert_allclose(result, ours(**inputs), rtol=0, atol=1e-5)
