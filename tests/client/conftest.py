import pytest

from facewire_lab.testing.harness import ProcessHarness
from tests.integrations.support import write_models


@pytest.fixture(scope="module")
def models_directory(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, models_directory):
    with ProcessHarness(tmp_path_factory.mktemp("site")) as harness:
        harness.start_sink("--models", models_directory)
        yield harness
