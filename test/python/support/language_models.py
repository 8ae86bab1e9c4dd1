"""Small language models, as folders and as GGUF files."""

import json

import gguf
import numpy as np
import safetensors.numpy
import tokenizers

from relax_mlir.llm.hf_config import read_config
from relax_mlir.llm.settings import Settings

TEMPLATE = (
    "{% for m in messages %}\n"
    "{{ '<|im_start|>' + m.role + '\\n' + m.content + eos_token + '\\n' }}"
    "{%- endfor %}\n"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
#: What the parrot says after a newline. No byte comes twice, so each one decides the next.
ANSWER = "Hé w€rd!"
PARROT = {
    "model_type": "llama",
    "vocab_size": 258,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": 128,
}


def byte_tokenizer():
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {token: index for index, token in enumerate(alphabet)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|stop|>"])
    return tokenizer


def parrot_weights(answer=ANSWER):
    """Its layer adds nothing, and its head knows each token's successor."""
    shapes = read_config(Settings(PARROT, "the parrot")).shapes()
    weights = {name: np.full(shape, len(shape) == 1, "float32") for name, shape in shapes.items()}
    signs = np.random.default_rng(0).choice([-1, 1], (258, 32)).astype("float32")
    said = byte_tokenizer().encode(f"\n{answer}<|stop|>").ids
    weights["model.embed_tokens.weight"] = signs
    weights["lm_head.weight"][said[1:]] = signs[said[:-1]]
    return weights


def write_parrot(folder, weights=None, **config):
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(PARROT | config, indent=1))
    settings = {"chat_template": TEMPLATE, "eos_token": {"content": "<|stop|>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=1))
    byte_tokenizer().save(str(folder / "tokenizer.json"))
    safetensors.numpy.save_file(weights or parrot_weights(), folder / "model.safetensors")
    return folder


def llama_order(weights, head_width):
    """In Llama's GGUF files, the rows of a rotary pair are neighbours."""
    return {
        name: data.reshape(-1, 2, head_width // 2, *data.shape[1:])
        .swapaxes(1, 2)
        .reshape(data.shape)
        if "q_proj" in name or "k_proj" in name
        else data
        for name, data in weights.items()
    }


def gguf_tensors(architecture, weights):
    """By the `gguf` package's own table of names."""
    kind = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(kind, 32)
    return {names.get_name(name, (".weight", ".bias")): data for name, data in weights.items()}


def write_gguf(path, architecture, values, tensors, formats=None, **options):
    """A key that starts with a dot is the architecture's. `formats` is by a tensor's name."""
    writer = gguf.GGUFWriter(path, architecture, **options)
    for key, value in values.items():
        name = architecture + key if key.startswith(".") else key
        writer.add_key_value(name, value, gguf.GGUFValueType.get_type(value))
    for name, data in tensors.items():
        kind = gguf.GGMLQuantizationType[(formats or {}).get(name, "F32")]
        raw = data if data.dtype == np.uint8 else gguf.quantize(data, kind)
        writer.add_tensor(name, raw, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_parrot_gguf(path, values=None, tensors=None, architecture="llama", **options):
    """`values` and `tensors` replace its own, or with None remove them."""
    vocabulary = byte_tokenizer().get_vocab()
    own = {
        ".block_count": 1,
        ".context_length": 128,
        ".embedding_length": 32,
        ".feed_forward_length": 32,
        ".attention.head_count": 2,
        ".attention.layer_norm_rms_epsilon": 1e-6,
        "tokenizer.chat_template": TEMPLATE,
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.tokens": sorted(vocabulary, key=vocabulary.get),
        "tokenizer.ggml.token_type": [1] * 256 + [3, 3],
        "tokenizer.ggml.eos_token_id": 257,
    }
    # An array may not be empty, so one byte that is never said gives way to a merge.
    own["tokenizer.ggml.tokens"][255], own["tokenizer.ggml.merges"] = "zz", ["z z"]
    values, tensors = (
        {key: value for key, value in (mine | (given or {})).items() if value is not None}
        for mine, given in [(own, values), (gguf_tensors("llama", parrot_weights()), tensors)]
    )
    return write_gguf(path, architecture, values, tensors, **options)
