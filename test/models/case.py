"""An ONNX file with inputs for it, as `make test-clients` compares it with ONNX Runtime."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MADE = Path(__file__).resolve().parents[2] / os.environ.get("RX_BUILD_DIR", "build") / "made-models"


@dataclass
class Case:
    name: str
    make: Callable[[], Path]
    #: Inputs by name, for each call that is compared. The last is also timed.
    feeds: Callable[[], list[dict]]
    #: The most that an output may differ, as a share of its largest magnitude.
    tolerance: float = 1e-4
    #: How many of the outputs are compared, if not all. The others must hold no NaN.
    outputs: int | None = None


def made(name, write):
    """A folder that `write(folder)` fills, unless an earlier run did."""
    folder, partial = MADE / name, MADE / f"{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial)
        partial.rename(folder)
    return folder
