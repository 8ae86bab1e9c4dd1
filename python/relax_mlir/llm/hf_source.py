"""A model in Hugging Face's layout: config.json, safetensors and tokenizer.json."""

import functools
import json
import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..checkpoints import Checkpoint
from ..errors import Error
from .hf_config import read_config
from .mapped import MappedFile
from .settings import Settings, read_text
from .tokenizer import Tokenizer, reporting
from .weights import FLOAT_FORMATS, Stored, Weights, gathered, unsupported_format

#: Gives the file of a name, if there is one. It is told whether much depends on that file.
type Find = Callable[[str, bool], Path | None]

_EMBEDDING, _HEAD = "model.embed_tokens.weight", "lm_head.weight"
#: The text model's names start so where there is a vision tower too, or no head.
_PREFIXES = ("model.", "language_model.model.", "model.language_model.", "")
_FUSED = {
    **dict.fromkeys(("q_proj", "k_proj", "v_proj"), "qkv_proj"),
    **dict.fromkeys(("gate_proj", "up_proj"), "gate_up_proj"),
}
_UNUSED = ("rotary_emb.inv_freq", "vision_tower.", "multi_modal_projector.")


def _tensors(file: MappedFile, names: list[str]) -> dict[str, Stored]:
    """`safetensors` has checked the file, but would copy what it gives."""
    start = 8 + int.from_bytes(file.bytes[:8], "little")
    header, tensors = json.loads(file.bytes[8:start]), {}
    for name in names:
        format_, (first, end) = header[name]["dtype"], header[name]["data_offsets"]
        if format_ not in FLOAT_FORMATS:
            raise unsupported_format(name, format_, file.path)
        data = file.array(start + first, end - first, FLOAT_FORMATS[format_])
        tensors[name] = Stored(format_, data.reshape(header[name]["shape"] or 1))
    return tensors


def _token_ids(settings: Settings, key: str) -> list[int]:
    value = settings.get(key, [])
    ids = value if isinstance(value, list) else [value]
    if any(type(each) is not int for each in ids):
        raise settings.wrong(key, "a token's id, or a list of them")
    return ids


class HfSource:
    def __init__(self, folder: Path, find: Find | None = None) -> None:
        self._folder, self._find = folder, find or self._find_here
        self._settings = Settings.from_json(folder / "config.json")
        self.config = read_config(self._settings)
        whole = folder / "model.safetensors"
        checkpoint = Checkpoint(whole if whole.exists() else folder)
        names: dict[Path, list[str]] = {}
        for name, path in checkpoint.files.items():
            if not any(part in name for part in _UNUSED):
                names.setdefault(path, []).append(name)
        self.files = [MappedFile(path) for path in names]
        self._tensors: dict[str, Stored] = {}
        for file in self.files:
            self._tensors |= _tensors(file, names[file.path])
        found = (each for each in _PREFIXES if f"{each}embed_tokens.weight" in self._tensors)
        self._prefix = next(found, _PREFIXES[0])
        if self.config.tied and not self._drop_copy_of_embedding():
            self.config = replace(self.config, tied=False)

    def _find_here(self, name: str, is_needed: bool) -> Path | None:
        return self._folder / name if os.path.exists(self._folder / name) else None

    def _name(self, name: str) -> str:
        """In the files."""
        if name == _HEAD:
            return f"language_model.{name}" if self._prefix.startswith("language") else name
        *owners, stem, kind = name.removeprefix("model.").split(".")
        stem = _FUSED.get(stem, stem) if self.config.architecture == "phi3" else stem
        return self._prefix + ".".join([*owners, stem, kind])

    def _drop_copy_of_embedding(self) -> bool:
        """False if the head was trained apart, whatever the config says. Its ends show that."""
        head, embedding = (self._tensors.get(self._name(name)) for name in (_HEAD, _EMBEDDING))
        if head is None or embedding is None:
            return True
        for rows in slice(16), slice(-16, None):
            if head.data[rows].tobytes() != embedding.data[rows].tobytes():
                return False
        del self._tensors[self._name(_HEAD)]
        return True

    def weights(self) -> Weights:
        names = {name: self._name(name) for name in self.config.shapes()}
        weights = gathered(self.config, self._tensors, names, self._folder)
        if self.config.architecture == "gemma3":
            for name in (name for name in names if name.endswith("norm.weight")):
                weights[name] = Stored("F32", weights[name].data + np.float32(1))
        return weights

    def _optional(self, name: str, is_needed: bool = False) -> Settings:
        path = self._find(name, is_needed)
        return Settings.from_json(path) if path else Settings({}, self._folder / name)

    def _template(self, settings: Settings) -> str:
        if path := self._find("chat_template.jinja", "chat_template" not in settings):
            return read_text(path)
        if "chat_template" not in settings:
            settings = self._optional("chat_template.json")
        if not isinstance(listed := settings.get("chat_template", ""), list):
            return settings.text("chat_template", "")
        for entry in listed:
            if isinstance(entry, dict) and entry.get("name") == "default":
                return Settings(entry, settings.where).text("template")
        return ""

    def tokenizer(self) -> Tokenizer:
        import tokenizers

        if not (path := self._find("tokenizer.json", True)):
            raise Error(f"'{self._folder}' has no tokenizer.json, so it takes tokens but no text")
        with reporting(f"cannot read '{path}'"):
            inner = tokenizers.Tokenizer.from_str(read_text(path))
        settings, names = self._optional("tokenizer_config.json", True), {}
        for key in ("bos_token", "eos_token", "unk_token", "pad_token"):
            is_object = isinstance(settings.get(key, ""), dict)
            if (
                text := settings.section(key).text("content")
                if is_object
                else settings.text(key, "")
            ):
                names[key] = text
        with reporting(f"'eos_token' in '{settings.where}' is damaged"):
            last = inner.token_to_id(names.get("eos_token", ""))
        ends = [] if last is None else [last]
        for each in self._settings, self._optional("generation_config.json"):
            ends += _token_ids(each, "eos_token_id")
        template = functools.partial(self._template, settings)
        return Tokenizer(inner, self._folder, template=template, names=names, ends=ends)
