"""Every pass has a lit file, and every diagnostic of the compiler a test."""

import ast
import collections
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LIT_FILES = sorted(ROOT.glob("test/lit/**/*.mlir"))
PASSES = [
    name
    for path in sorted(ROOT.glob("lib/**/Passes.td"))
    for name in re.findall(r'^def \w+\s*:\s*\w*Pass<"([\w-]+)"', path.read_text(), re.MULTILINE)
]

_STRING = r'"(?:\\.|[^"\\\n])*"'
_STATEMENT = re.compile(rf"(?:{_STRING}|'\\?.'|//.*|[^;])+")
_DIAGNOSTIC = re.compile(r"\bemit(?:Op)?(?:Error|Warning)\(|\b(?:error|refuse|emit)\(\)|\.expect\(")


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_a_lit_file_of_its_name(name):
    stem = name.partition("-")[2]
    runs = [path.read_text() for path in LIT_FILES if path.stem == stem]
    assert any(re.search(rf"RUN: .*{name}\b", text) for text in runs), f"write {stem}.mlir"


def phrases(text, lengths):
    words = re.findall(r"[a-z_]+", text.lower())
    return {" ".join(words[k : k + n]) for n in lengths for k in range(len(words) - n + 1)}


def diagnostics():
    """For each place that reports an error or a warning, the phrases of its fixed text."""
    found = {}
    for path in sorted([*ROOT.glob("lib/**/*.cpp"), *ROOT.glob("lib/**/*.h")]):
        text = path.read_text()
        for statement in _STATEMENT.finditer(text):
            if call := _DIAGNOSTIC.search(statement[0]):
                code = re.sub(r'"\s+"', "", statement[0][call.start() :])
                pieces = re.findall(_STRING, code)
                by_length = ({p for piece in pieces for p in phrases(piece, [n])} for n in (3, 2))
                line = text.count("\n", 0, statement.start() + call.start()) + 1
                if wording := next(filter(None, by_length), None):
                    found[f"{path.relative_to(ROOT)}:{line}"] = frozenset(wording)
    return found


def expectations():
    """What lit files expect to be printed, and every string in the Python tests."""
    for path in LIT_FILES:
        yield from re.findall(r"// *(?:expected-|[A-Z\d-]+:)(.*)", path.read_text())
    for path in ROOT.glob("test/python/**/test_*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Expr):
                # A docstring expects nothing.
                node.value = None if isinstance(node.value, ast.Constant) else node.value
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield re.sub(r"\\\w", " ", node.value)


def test_every_diagnostic_is_expected_by_a_test():
    """A test must quote three words in a row that no other diagnostic has, where there are such."""
    found = diagnostics()
    assert len(found) > 150 and len(PASSES) > 30
    expected = {phrase for text in expectations() for phrase in phrases(text, (2, 3))}
    owners = collections.Counter(phrase for wording in set(found.values()) for phrase in wording)
    untested = [
        place
        for place, wording in found.items()
        if expected.isdisjoint({phrase for phrase in wording if owners[phrase] == 1} or wording)
    ]
    assert not untested, "no test expects the message of\n" + "\n".join(untested)
