"""Fixtures that several test files use."""

import shutil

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
