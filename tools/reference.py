"""Writes the reference of ops, types and passes, as Markdown, from their TableGen definitions."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def generate(source: Path, *flags: str) -> str:
    includes = ["-I", ROOT, "-I", Path(os.environ["RX_TOOLCHAIN"], "include")]
    command = ["mlir-tblgen", *flags, *includes, source]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def main(directory: Path) -> None:
    pages = {"passes": "# Passes\n"}
    for source in sorted(ROOT.glob("lib/*/Passes.td")):
        pages["passes"] += generate(source, "-gen-pass-doc")
    for source in sorted(ROOT.glob("dialect/*/Ops.td")):
        name = source.parent.name.lower()
        pages[name] = generate(source, "-gen-dialect-doc", f"-dialect={name}")
    operators = generate(ROOT / "dialect/Relax/Operators.td", "-gen-op-doc")
    pages["operators"] = "# Tensor operators\n" + operators

    directory.mkdir(parents=True, exist_ok=True)
    for name, text in pages.items():
        (directory / f"{name}.md").write_text(text, encoding="utf-8")
        print(directory / f"{name}.md")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
