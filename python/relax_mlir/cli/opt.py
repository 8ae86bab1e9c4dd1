"""The command `relax-opt` that the wheel installs."""

import sys

from ..opt import main

__all__ = ["main"]

if __name__ == "__main__":
    sys.exit(main())
