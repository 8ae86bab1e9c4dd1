"""What a module means, written in NumPy. It shares no code with passes or code generation."""

from .graph import interpret
from .scope import NotInterpretableError

__all__ = ["NotInterpretableError", "interpret"]
