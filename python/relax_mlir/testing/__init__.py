"""Help for testing passes and schedules."""

from .generator import Program, random_program

__all__ = ["Program", "random_program"]
