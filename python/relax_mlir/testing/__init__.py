"""Help for testing passes and schedules."""

from .allclose import assert_allclose
from .behaviour import random_inputs
from .bisection import Culprit, bisect
from .checking import BrokenPromiseError, check_pass
from .generation import modules, random_module
from .generator import Program, random_program
from .interpreter import NotInterpretableError, interpret

__all__ = [
    "BrokenPromiseError",
    "Culprit",
    "NotInterpretableError",
    "Program",
    "assert_allclose",
    "bisect",
    "check_pass",
    "interpret",
    "modules",
    "random_inputs",
    "random_module",
    "random_program",
]
