"""Fixtures that several test files use."""

import os
import shutil
import sys
from pathlib import Path

import pytest

import catalogue
from driver import BUILD


@pytest.fixture
def julia(request):
    """The options that choose a pinned Julia, which is installed on first use."""
    version = getattr(request, "param", "1.12")
    try:
        return ["--julia", catalogue.install(f"julia-{version}", BUILD.parent / "versions")]
    except catalogue.Unavailable as reason:
        if any(map(shutil.which, ("micromamba", "mamba", "conda"))):
            raise
        pytest.skip(f"no Julia {version}: {reason}")


@pytest.fixture
def hunt_surroundings(monkeypatch):
    """A hunted `python` is the tests' own, and leaves no files beside its scripts."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
