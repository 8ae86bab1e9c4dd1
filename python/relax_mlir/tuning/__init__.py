"""Searching for faster schedules by timing them."""

from .search import TuningProgress, tune

__all__ = ["TuningProgress", "tune"]
