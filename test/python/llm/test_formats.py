"""Each block type gives the values of the `gguf` package."""

import gguf
import ml_dtypes
import numpy as np
import pytest

from relax_mlir import nn
from relax_mlir.llm import formats
from relax_mlir.llm.weights import BLOCK_FORMATS, FLOAT_FORMATS, Stored


def test_sizes_of_blocks():
    for name, sizes in BLOCK_FORMATS.items():
        assert gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[name]] == sizes


@pytest.mark.parametrize("name", [*FLOAT_FORMATS, *BLOCK_FORMATS])
def test_any_bytes_decode_as_gguf_does(name):
    kind = gguf.GGMLQuantizationType[name]
    elements, size = gguf.GGML_QUANT_SIZES[kind]
    raw = np.random.default_rng(0).integers(0, 256, (37, 768 // elements * size), np.uint8)
    dtype = ml_dtypes.bfloat16 if name == "BF16" else FLOAT_FORMATS.get(name, "uint8")
    stored = Stored(name, raw.view(dtype))
    with np.errstate(invalid="ignore"):
        expected = gguf.dequantize(raw, kind)

    class Table(nn.Module):
        def forward(self, ids):
            data = formats.constant(stored, "table")
            return [formats.decode(x, name) for x in (data, data, nn.op.take(data, ids, 0))]

    exe = Table().jit({"forward": {"ids": nn.spec.Tensor(["n"], "int32")}})
    whole, again, some = exe(np.array([36, 0, 5], "int32"))
    assert stored.shape == (37, 768)
    np.testing.assert_array_equal([whole, again], [expected] * 2)
    np.testing.assert_array_equal(some, expected[[36, 0, 5]])
