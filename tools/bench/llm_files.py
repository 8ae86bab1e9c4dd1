"""The language models that are measured, as GGUF files that llama.cpp has quantised."""

import functools
from collections.abc import Callable
from pathlib import Path

import gguf
import llama_cpp
import numpy as np
from huggingface_hub import hf_hub_download

FORMATS = ("Q4_0", "Q8_0")


def smol_folder() -> Path:
    names = "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"
    paths = [hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name) for name in names]
    return Path(paths[0]).parent


def _write_random_llama(path: Path) -> None:
    """It has the sizes of Llama 3.2 1B, and no tokenizer."""
    vocabulary, width, inner, layers, heads, key_heads = 128256, 2048, 8192, 16, 32, 8
    writer, random = gguf.GGUFWriter(path, "llama"), np.random.default_rng(0)
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(vocabulary)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(key_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_rope_freq_base(5e5)

    square, narrow = (width, width), (width // heads * key_heads, width)
    layer = {"attn_q": square, "attn_k": narrow, "attn_v": narrow, "attn_output": square}
    layer |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    matrices, norms = {"token_embd": (vocabulary, width)}, ["output_norm"]
    for index in range(layers):
        matrices |= {f"blk.{index}.{name}": shape for name, shape in layer.items()}
        norms += f"blk.{index}.attn_norm", f"blk.{index}.ffn_norm"
    for name, shape in matrices.items():
        values = 0.02 * random.standard_normal(shape, np.float32)
        writer.add_tensor(f"{name}.weight", values.astype(np.float16))
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(width, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


_WRITERS: dict[str, Callable[[Path], None]] = {
    "135M": lambda path: llama_cpp.convert(smol_folder(), path),
    "1B": _write_random_llama,
}


def files_of(model: str) -> dict[str, Path]:
    """By format. They are made the first time."""
    llama_cpp.set_up()
    (folder := llama_cpp.FOLDER / "gguf").mkdir(exist_ok=True)
    files = {format_: folder / f"{model}-{format_}.gguf" for format_ in FORMATS}
    if not all(path.exists() for path in files.values()):
        _WRITERS[model](source := folder / f"{model}.partial")
        for format_, path in files.items():
            llama_cpp.quantize(source, path, format_)
        source.unlink()
    return files


@functools.cache
def weight_bytes(path: Path) -> int:
    return sum(int(tensor.n_bytes) for tensor in gguf.GGUFReader(path).tensors)
