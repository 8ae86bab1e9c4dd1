"""The exception for bad input."""

__all__ = ["Error"]


class Error(RuntimeError):
    """Base of every error raised for bad input. The message names the cause and the place."""
