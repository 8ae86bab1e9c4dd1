"""The examples in the documentation. The Python blocks of a page run in turn, as one program."""

import re
import runpy
from pathlib import Path

import pytest

import relax_mlir as rx

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*ROOT.glob("README.md"), ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    """Each block, after as many empty lines as put it on its own lines of the page."""
    text = page.read_text(encoding="utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(1)) + match[1]
        for match in re.finditer(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    ]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=[page.name for page in pages])


@pages_with("python")
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)


@pages_with("mlir")
def test_mlir_blocks_parse(page):
    for block in blocks(page, "mlir"):
        assert rx.IRModule.parse(block, name=page.name).functions


@pytest.mark.parametrize("page", PAGES, ids=[page.name for page in PAGES])
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\(([\w./-]+)(?:#[\w-]+)?\)", re.sub(r"(?s)```.*?```", "", page.read_text())
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_references_are_generated(tmp_path):
    runpy.run_path(str(ROOT / "tools" / "reference.py"))["main"](tmp_path)
    pages = {page.stem: page.read_text(encoding="utf-8") for page in tmp_path.iterdir()}
    assert "`relax.matmul`" in pages["operators"] and "`tir.prim_func`" in pages["tir"]
    assert "`-relax-realize-vdevice`" in pages["passes"]
    for name in "compile", "BlockBuilder", "RealizeVDevice", "from_onnx":
        assert f"### `{name}`" in pages["python"]


def test_the_guarantees_name_tests_that_exist():
    text = (ROOT / "docs" / "guarantees.md").read_text()
    named = re.findall(r"`(\w+/test_\w+\.py)(?:::(\w+))?`", text)
    assert len(named) > 15
    for file, test in named:
        assert f"def {test}" in (ROOT / "test" / "python" / file).read_text()
