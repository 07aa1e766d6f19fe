import os
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")

SOAK = bool(os.environ.get("FACEWIRE_SOAK"))
_SLOW_DIRECTORIES = {"deploy": 3, "e2e": 2, "lab": 1, "scale": 1}


def pytest_collection_modifyitems(items):
    """Slow directories go first, so that no worker is left with one of them at the end."""
    items.sort(key=lambda item: -_SLOW_DIRECTORIES.get(item.path.parent.name, 0))
    for item in items:
        if item.get_closest_marker("soak") and not SOAK:
            item.add_marker(pytest.mark.skip(reason="it is slow; set FACEWIRE_SOAK"))


@pytest.fixture(scope="session")
def soak():
    """True to run the long version of a test."""
    return SOAK


@pytest.fixture(scope="session")
def shared():
    """The directory of research data and models, which is not part of the project."""
    if not os.environ.get("FACEWIRE_TEST_DATA"):
        pytest.skip("set FACEWIRE_TEST_DATA to the directory that holds data/, models/ and reference/")
    return Path(os.environ["FACEWIRE_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def postgres():
    """A PostgreSQL server of the tests' own. Tests that use it are marked `system`."""
    from tests.scale.servers import Postgres

    with closing(Postgres()) as server:
        yield server
