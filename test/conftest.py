"""Fixtures for all the Python tests."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root() -> Path:
    """The checkout."""
    return Path(__file__).resolve().parents[1]


def pytest_configure():
    # Every test compiles for itself, and leaves nothing in the user's cache.
    os.environ["RELAX_CACHE_DIR"] = ""


@pytest.fixture
def guard_pages(monkeypatch):
    """Each buffer of the runtime ends at a page that may not be touched."""
    monkeypatch.setenv("RELAX_GUARD_PAGES", "1")
