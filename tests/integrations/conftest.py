from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest

from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.events.feed import Feed
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.settings import NodeSettings
from facewire_sink.site import Site
from facewire_sink.store.database import Database
from tests.integrations.support import Camera, Receiver, write_models


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def site(tmp_path_factory, models):
    """A sink that a module's tests share, so each uses names of its own. One may restart it.

    With session scope, the nodes of earlier modules would raise `node_silent` alerts during later ones.
    """
    with ProcessHarness(tmp_path_factory.mktemp("site")) as harness:
        harness.environment["FACEWIRE_LOG"] = "json"
        harness.start_sink("--models", models)
        yield harness


@pytest.fixture
def closer():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def camera(site, closer, request):
    return closer(Camera(site, request.node.name[-60:]))


@pytest.fixture
def hook(site, closer):
    """Adds a webhook with a receiver of its own."""
    added = []

    def add(**options):
        receiver = closer(Receiver())
        receiver.added = site.call(
            "POST", "/webhooks", json={"name": f"hook {len(added)}", "url": receiver.url, **options}
        )
        added.append(receiver.added["id"])
        return receiver

    yield add
    for webhook_id in added:
        site.api.delete(f"/webhooks/{webhook_id}")


@pytest.fixture
def parts(tmp_path, closer):
    """A site's storage with no sink, for tests that need to move the clock."""
    database = closer(Database(tmp_path / "facewire.db"))
    node_registry, directory = NodeRegistry(database), PersonDirectory({}, {})
    return SimpleNamespace(
        database=database,
        site=Site(database),
        node_registry=node_registry,
        directory=directory,
        feed=Feed(database, directory, node_registry, 30),
        add_node=lambda **settings: node_registry.add("gate", "key", NodeSettings(**settings), "test"),
    )
