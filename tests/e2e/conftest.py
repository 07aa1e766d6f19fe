import shutil
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.demo.photos import split, write_orl
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode
from tests.support.site import NETWORK, Proxy


@pytest.fixture(scope="session")
def orl(tmp_path_factory):
    root = tmp_path_factory.mktemp("orl")
    write_orl(root / "orl")
    (root / "all").mkdir()
    for number, person in enumerate(sorted((root / "orl").iterdir()), 1):
        person.rename(root / "all" / f"s{number}")
    split(root / "all", root / "gallery", root / "probes")
    return SimpleNamespace(gallery=root / "gallery", probes=root / "probes", count=len(list(root.glob("probes/*/*"))))


@pytest.fixture(scope="session")
def fitted_data(tmp_path_factory, orl):
    """The data directory of a site with ORL enrolled and a codec fitted."""
    with ProcessHarness(tmp_path_factory.mktemp("fitted")) as harness:
        harness.start_sink("--models", NETWORK)
        harness.run("enroll", orl.gallery, "--faces")
        harness.run("codec", "fit")
    return harness.data


def start_fitted(harness, fitted_data, *arguments):
    shutil.copytree(fitted_data, harness.data, dirs_exist_ok=True)
    harness.start_sink(*arguments)
    harness.call("POST", "/codec/refresh")
    return harness


@pytest.fixture
def harness(tmp_path):
    with ProcessHarness(tmp_path) as harness:
        yield harness


@pytest.fixture
def own_site(harness, fitted_data):
    """A fitted site that the test may change or restart."""
    return start_fitted(harness, fitted_data)


@pytest.fixture(scope="module")
def site(tmp_path_factory, fitted_data):
    """A fitted site for a whole module. Each test adds nodes of its own, and leaves the gallery alone."""
    with ProcessHarness(tmp_path_factory.mktemp("site")) as harness:
        yield start_fitted(harness, fitted_data)


@pytest.fixture
def simulate():
    with ExitStack() as stack:
        wakeup = stack.enter_context(closing(WakeupSocket()))
        yield lambda config: stack.enter_context(closing(SimulatedNode(config, wakeup)))


@pytest.fixture
def proxy_to():
    with ExitStack() as stack:
        yield lambda harness: stack.enter_context(closing(Proxy(harness.listen_port)))
