"""Reverse-mode differentiation: a rule for each core operator, and one for kernels."""

from .rules import register_gradient
from .sweep import Gradient

__all__ = ["Gradient", "register_gradient"]
