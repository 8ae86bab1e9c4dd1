"""What `import relax_mlir` finds where only the runtime is installed.

The compiler's package of that name takes precedence over this module, so the two wheels share no
file of Python.
"""

import importlib.machinery
import importlib.util
import os
import sys

_FOLDER = os.path.join(os.path.dirname(__file__), "_relax_mlir_runtime")

for _name in "_relax_mlir", "relax_mlir":
    _spec = importlib.machinery.PathFinder.find_spec(_name, [_FOLDER])
    sys.modules[_name] = _module = importlib.util.module_from_spec(_spec)
    _spec.loader.exec_module(_module)
