"""A seeded slice of ONNX's node tests, held against the table that the whole run writes."""

import collections
import random
import re
import unittest

import onnx.backend.test
import pytest

from onnx_conformance import node_tests, operator_of, outcome
from relax_mlir.frontend.onnx import Backend, supported_operators


@pytest.fixture(scope="module")
def table(root):
    page = (root / "docs" / "onnx-operators.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\S+) \| (\d+) \| (\d*) \| (\d*) \|$", page, re.MULTILINE)
    return {name: [int(count or 0) for count in counts] for name, *counts in rows}


def test_the_table_is_current(table):
    # The example in the docs registers a converter.
    assert {name for name in supported_operators() if not name.startswith("docs.")} <= set(table)
    counts = collections.Counter(map(operator_of, node_tests()))
    assert {name: sum(row) for name, row in table.items() if sum(row)} == counts


def test_one_node_test_of_each_operator(table):
    names = [name for name in node_tests() if "_expanded" not in name]
    random.Random(0).shuffle(names)
    for operator, name in {operator_of(name): name for name in names}.items():
        passed, refused, different = table[operator]
        allowed = {
            "passed": passed,
            "refused": refused,
            "excused": different,
            "rounding": different,
        }
        assert allowed.get(outcome(name)), name


@pytest.mark.filterwarnings("ignore")
def test_the_backend_plugs_into_onnxs_runner():
    runner = onnx.backend.test.BackendTest(Backend).include(r"^test_conv_with_strides_\w+_cpu$")
    result = unittest.TestResult()
    unittest.defaultTestLoader.loadTestsFromTestCase(
        runner.test_cases["OnnxBackendNodeModelTest"]
    ).run(result)
    assert result.wasSuccessful() and result.testsRun > len(result.skipped)
