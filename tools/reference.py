"""Writes the reference of ops, types, passes and the Python API, as Markdown, from the sources."""

import functools
import importlib
import inspect
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

ROOT = Path(__file__).resolve().parents[1]
#: The public modules, under `relax_mlir`.
MODULES = (
    "",
    *(".ir", ".relax", ".relax.op", ".relax.op.nn", ".relax.op.image", ".relax.op.vision"),
    ".relax.op.random",
    *(".relax.transform", ".relax.analysis", ".relax.dpl", ".te", ".topi", ".topi.nn", ".tir"),
    *(".script", ".script.ir", ".script.relax", ".script.tir", ".nn", ".nn.op"),
    *(
        ".frontend.onnx",
        ".frontend.onnx.runtime",
        ".frontend.torch",
        ".transform",
        ".instrument",
        ".runtime",
        ".vulkan",
    ),
    *(".llm", ".nd", ".visualize", ".testing"),
)


def generate(source: Path, *flags: str) -> str:
    includes = ["-I", ROOT, "-I", Path(os.environ["RX_TOOLCHAIN"], "include")]
    command = ["mlir-tblgen", *flags, *includes, source]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def signature_of(function: object) -> str:
    """With annotations as they are written, and without the modules of their types."""
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return ""
    parameters = [p for p in signature.parameters.values() if p.name != "self"]
    returned = signature.empty if inspect.isclass(function) else signature.return_annotation
    text = str(signature.replace(parameters=parameters, return_annotation=returned))
    text = re.sub(r"""(: |-> )(?:'([^']*)'|"([^"]*)")""", r"\1\2\3", text)
    return re.sub(r"\b(?:relax_mlir|collections|typing)(?:\.\w+)*\.| at 0x\w+", "", text)


def members_of(cls: type) -> Iterator[str]:
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("relax_mlir")]
    members = {name: member for base in ours for name, member in vars(base).items()}
    for name, member in sorted(members.items()):
        if name.startswith("_") and name not in ("__call__", "__getitem__"):
            continue
        is_method = inspect.isfunction(member) or isinstance(member, classmethod | staticmethod)
        if is_method or isinstance(member, property | functools.cached_property):
            summary = " ".join((member.__doc__ or "").split())
            signature = signature_of(getattr(cls, name)) if is_method else ""
            yield f"- `{name}{signature}` {summary}".rstrip()


def describe_module(module: ModuleType, homes: dict[int, str]) -> Iterator[str]:
    """`homes` has the name under which each object was described first."""
    yield f"## `{module.__name__}`"
    yield inspect.getdoc(module) or ""
    own = (n for n, v in vars(module).items() if getattr(v, "__module__", 0) == module.__name__)
    # A module with `__dir__` makes some of its names on demand.
    for name in sorted(
        dir(module) if "__dir__" in vars(module) else getattr(module, "__all__", own)
    ):
        value, full_name = getattr(module, name), f"{module.__name__}.{name}"
        if name.startswith("_") or inspect.ismodule(value):
            continue
        yield f"### `{name}`"
        if callable(value) and (home := homes.setdefault(id(value), full_name)) != full_name:
            yield f"The same as `{home}`."
        elif callable(value):
            yield f"`{'class ' * inspect.isclass(value)}{name}{signature_of(value)}`"
            yield inspect.cleandoc(value.__doc__ or "")
            yield "\n".join(members_of(value)) if inspect.isclass(value) else ""


def describe_api() -> str:
    homes: dict[int, str] = {}
    modules = [importlib.import_module(f"relax_mlir{name}") for name in MODULES]
    parts = (part for module in modules for part in describe_module(module, homes))
    return "\n\n".join(["# Python API", *filter(None, parts)]) + "\n"


def main(directory: Path) -> None:
    pages = {"passes": "# Passes\n"}
    for source in sorted(ROOT.glob("lib/**/Passes.td")):
        pages["passes"] += generate(source, "-gen-pass-doc")
    for source in sorted(ROOT.glob("dialect/*/Ops.td")):
        name = source.parent.name.lower()
        pages[name] = generate(source, "-gen-dialect-doc", f"-dialect={name}")
    operators = generate(ROOT / "dialect/Relax/Operators.td", "-gen-op-doc")
    pages["operators"] = "# Tensor operators\n" + operators
    primitives = generate(ROOT / "lib/Schedule/Trace/TransformOps.td", "-gen-op-doc")
    pages["schedule-primitives"] = "# Schedule primitives\n" + primitives
    pages["python"] = describe_api()

    directory.mkdir(parents=True, exist_ok=True)
    for name, text in pages.items():
        (directory / f"{name}.md").write_text(text, encoding="utf-8")
        print(directory / f"{name}.md")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
