import shutil

import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.console.site import Console, write_faces
from tests.integrations.support import write_models


@pytest.fixture(scope="session")
def faces(tmp_path_factory):
    return write_faces(tmp_path_factory.mktemp("faces"))


@pytest.fixture
def site(shared, tmp_path):
    """A new sink with learned models."""
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", shared / "models")
        yield harness


@pytest.fixture(scope="module")
def plain_site(tmp_path_factory):
    """A sink with the built-in models, which a module's tests share."""
    with ProcessHarness(tmp_path_factory.mktemp("plain")) as harness:
        harness.start_sink("--models", "builtin")
        yield harness


@pytest.fixture(scope="module")
def edge_site(tmp_path_factory):
    """A module's sink whose embedder is an edge filter, which lets simulated nodes use local mode."""
    directory = tmp_path_factory.mktemp("edge")
    with ProcessHarness(directory) as harness:
        harness.start_sink("--models", write_models(directory))
        yield harness


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "install Chromium"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def open_console(browser):
    """Fails the test if a page throws, breaks its security policy or asks another host for anything."""
    opened = []

    def open_one(harness, **options):
        opened.append(Console(browser.new_context(**{"locale": "en-GB", **options}).new_page(), harness))
        return opened[-1]

    yield open_one
    for console in opened:
        console.page.context.close()
    assert [error for console in opened for error in console.errors] == []
