"""The lit suite, through relax-opt and through the extension, which has its own copy of MLIR."""

import json
import subprocess
from pathlib import Path

import pytest

SUITE = Path(__file__).parent / "lit"
FILES = sorted(
    str(path.relative_to(SUITE))
    for path in SUITE.rglob("*")
    if path.suffix in (".mlir", ".test") and "Inputs" not in path.parts[len(SUITE.parts) :]
)


@pytest.fixture(scope="module", params=["relax-opt", "extension"])
def results(request, tmp_path_factory):
    report = tmp_path_factory.mktemp("lit") / "report.json"
    run = subprocess.run(["lit", "-D", request.param, "-o", report, SUITE], capture_output=True)
    assert report.exists(), run.stderr.decode()
    return {
        test["name"].partition(" :: ")[2]: test for test in json.loads(report.read_text())["tests"]
    }


@pytest.mark.parametrize("name", FILES)
def test_lit(results, name):
    if results[name]["code"] != "PASS":
        pytest.fail(results[name]["output"], pytrace=False)
