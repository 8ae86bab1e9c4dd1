"""A model's chat template, which is a program from its file, and so runs in Jinja's sandbox."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

from jinja2.sandbox import ImmutableSandboxedEnvironment

from ..errors import Error

#: These mark the answers for training, and change no text.
_TRAINING_TAG = re.compile(r"(\{%[-+]?\s*)(end)?generation(?=\s*[-+]?%\})")


def _refuse(message: object) -> NoReturn:
    raise ValueError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own filter escapes for HTML."""
    known = {key: options[key] for key in ("indent", "separators", "sort_keys") if key in options}
    return json.dumps(value, ensure_ascii=ensure_ascii, **known)


class ChatTemplate:
    """With the settings and functions that `transformers` gives to one."""

    def __init__(self, source: str, names: Mapping[str, str], where: object) -> None:
        self._names, self._where = names, where
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        environment.filters["tojson"] = _to_json
        environment.globals["raise_exception"] = _refuse
        environment.globals["strftime_now"] = lambda form: datetime.datetime.now().strftime(form)
        source = _TRAINING_TAG.sub(lambda tag: tag[1] + ("endif" if tag[2] else "if 1"), source)
        try:
            self._template = environment.from_string(source)
        except Exception as error:
            raise Error(f"the chat template of '{where}' is damaged: {error}") from None

    def render(self, messages: Sequence[Mapping[str, Any]]) -> str:
        try:
            return self._template.render(
                self._names,
                messages=messages,
                add_generation_prompt=True,
                tools=None,
                documents=None,
            )
        except Exception as error:
            problem = str(error) or type(error).__name__
            raise Error(f"the chat template of '{self._where}' failed: {problem}") from None
