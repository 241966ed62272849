"""The packages of release 0.1.0, as today's generator builds them."""

import functools

import pytest

from compatibility.release import BUILDS, SPECS
from support.commands import imported, tessgen


@pytest.fixture(scope="session")
def rebuilt(tmp_path_factory):
    """Build a package today with the command that the release was given, and import it."""
    parent = tmp_path_factory.mktemp("rebuilt")

    @functools.cache
    def package(name):
        spec, *flags = BUILDS[name].split()
        assert tessgen("build", SPECS / spec, *flags, "-o", parent) == 0
        return imported(parent / name)

    return package
