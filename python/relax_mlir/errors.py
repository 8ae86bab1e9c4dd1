"""The exception for bad input."""

__all__ = ["Error"]


class Error(Exception):
    """Base of every error raised for bad input. The message names the cause and the place."""
