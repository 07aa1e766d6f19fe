from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import write_models


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture
def closer():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture(scope="module")
def sinks(tmp_path_factory, postgres, models):
    """Two sinks of one site, started at the same moment on an empty database."""
    url, directory = postgres.new_url(), tmp_path_factory.mktemp("sinks")
    with ProcessHarness(directory / "a", url) as a, ProcessHarness(directory / "b", url, a.token) as b:
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda harness: harness.start_sink("--models", models), (a, b)))
        yield a, b
