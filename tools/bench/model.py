"""The published model that the benchmarks run."""

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray


def minilm_path(variant: str = "model") -> str:
    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{variant}.onnx")


def minilm_inputs(batch: int, length: int) -> dict[str, NDArray[np.int64]]:
    ids = np.random.default_rng(0).integers(1000, 30000, (batch, length))
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
