"""Another name of `relax_mlir.frontend.torch`."""

import sys

from ...frontend import torch

sys.modules[__name__] = torch
