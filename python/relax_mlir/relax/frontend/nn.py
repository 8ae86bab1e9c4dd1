"""Another name of `relax_mlir.nn`."""

import sys

from ... import nn

sys.modules[__name__] = nn
