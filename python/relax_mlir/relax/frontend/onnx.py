"""Another name of `relax_mlir.frontend.onnx`."""

import sys

from ...frontend import onnx

sys.modules[__name__] = onnx
