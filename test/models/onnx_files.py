"""Real ONNX files against ONNX Runtime. It prints the table of docs/models.md.

Arguments pick the files whose names hold one of them. It fails if a result differs.
"""

import os
import statistics
import sys
import tempfile
import time

import converted
import numpy as np
import onnxruntime
import wild

from relax_mlir.frontend.onnx import InferenceSession

SECONDS, LEAST_ROUNDS = 2.0, 5
HEADER = """\
| File | Error | Ours, ms | Theirs, ms | Speed | Compiling, s | Next start, ms | Theirs, ms |
|---|---|---|---|---|---|---|---|"""


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def error_of(result, expected):
    """The largest difference as a share of the largest magnitude. Labels are right or wrong."""
    if isinstance(expected, list):
        assert [list(row) for row in result] == [list(row) for row in expected]
        result, expected = (np.array([[*row.values()] for row in x]) for x in (result, expected))
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return np.inf
    if expected.dtype.kind != "f":
        return float((result != expected).any())
    return np.abs(result - expected).max(initial=0) / np.abs(expected).max(initial=1e-30)


def median_times(sessions, feed):
    """They take turns, in batches long enough to time."""
    repeats = max(int(0.005 / timed(sessions[1].run, None, feed)[1]), 1)

    def batch(session):
        for _ in range(repeats):
            session.run(None, feed)

    rounds, end = [], time.perf_counter() + SECONDS
    while len(rounds) < LEAST_ROUNDS or time.perf_counter() < end:
        rounds.append([timed(batch, session)[1] / repeats for session in sessions])
    return map(statistics.median, zip(*rounds, strict=True))


class Engines:
    """Both on one thread, with what it took to start them."""

    def __init__(self, path):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, self.path = 1, path
        self.ours, self.compiling = timed(InferenceSession, path, options)
        self.theirs = onnxruntime.InferenceSession(path, options)
        makers = InferenceSession, onnxruntime.InferenceSession
        self.starts = [min(timed(make, path, options)[1] for _ in range(2)) for make in makers]


def figure(number):
    return f"{float(f'{number:.3g}'):,g}"


def main(words):
    onnxruntime.set_default_logger_severity(3)
    cases = [*converted.CASES, *wild.CASES]
    rows, wrong, engines = [HEADER], [], None
    for case in (case for case in cases if not words or any(word in case.name for word in words)):
        path, feeds = case.make(), case.feeds()
        if not engines or engines.path != path:
            engines = Engines(path)
        errors, compiling = [], figure(round(engines.compiling, 1))
        for feed in feeds:
            variants = len(engines.ours._variants.compiled)
            results, seconds = timed(engines.ours.run, None, feed)
            if len(engines.ours._variants.compiled) > variants:
                compiling += f" + {seconds:.1f}"
            pairs = list(zip(results, engines.theirs.run(None, feed), strict=True))
            errors += [error_of(*pair) for pair in pairs[: case.outputs]]
            errors += [
                np.inf
                for result, _ in pairs[case.outputs or len(pairs) :]
                if np.isnan(result).any()
            ]
        if not (error := np.max(errors)) <= case.tolerance:
            wrong.append(f"{case.name}: an error of {error:.1e}, over {case.tolerance:.0e}")
        ours, theirs = median_times((engines.ours, engines.theirs), feeds[-1])
        cells = [case.name, f"{error:.0e}".replace("e-0", "e-") if error else "0"]
        cells += [figure(ours * 1e3), figure(theirs * 1e3), f"{theirs / ours:.2f}x", compiling]
        cells += [figure(round(seconds * 1e3, 1)) for seconds in engines.starts]
        rows.append(f"| {' | '.join(cells)} |")
        print(rows[-1], file=sys.stderr, flush=True)
    print("\n".join(rows))
    return "\n".join(wrong) or None


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["RELAX_CACHE_DIR"]:
        sys.exit(main(sys.argv[1:]))
