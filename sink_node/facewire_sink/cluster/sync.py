"""Keeping the gallery and the nodes' plans consistent with other sinks' changes."""

import logging

from facewire_common.errors import FacewireError
from facewire_common.vision.spec import ModelSpec
from facewire_sink.bundles.registry import BundleRegistry
from facewire_sink.gallery.directory import MERGED_PEOPLE, PersonDirectory
from facewire_sink.nodes.planner import Planner
from facewire_sink.services.models import MODEL_SPEC
from facewire_sink.site import Site
from facewire_sink.store import changes, people
from facewire_sink.store.bundles import ACTIVE_BUNDLE
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.erasure import ERASURE_COUNT

log = logging.getLogger(__name__)


def restart_on_model_change(database: Database, spec: ModelSpec) -> None:
    def reload(connection: Connection, _: set[int]) -> None:
        if MODEL_SPEC.read(connection) != spec.model_dump(mode="json"):
            database.change_feed.restart_reason = "another sink has changed the site's models"

    database.change_feed.subscribe(MODEL_SPEC.name, reload, include_local_changes=False)


def load_person_directory(database: Database, site: Site) -> PersonDirectory:
    def reload(connection: Connection, _: set[int]) -> None:
        names, merged = people.read_names(connection), MERGED_PEOPLE.read(connection)
        directory.replace(names, merged, people.read_attributes(connection))

    directory = PersonDirectory({}, {}, site.get_time_zone)
    with database.read() as connection:
        reload(connection, set())
    database.change_feed.subscribe(changes.PEOPLE, reload, include_local_changes=False)
    return directory


class ClusterSyncTask:
    """Polls for other sinks' changes, and does the work that is too slow for a change-feed callback."""

    def __init__(self, database: Database, bundle_registry: BundleRegistry, planner: Planner) -> None:
        self._database, self._bundle_registry, self._planner = database, bundle_registry, planner
        self._change_count, self._applied_count = 1, 0
        for topic in (changes.PEOPLE, changes.NODES, changes.BUNDLES, ACTIVE_BUNDLE.name, ERASURE_COUNT.name, "site"):
            database.change_feed.subscribe(topic, self._count_change)

    def _count_change(self, _connection: Connection, _subjects: set[int]) -> None:
        self._change_count += 1

    def __call__(self) -> None:
        self._database.apply_remote_changes()
        if (change_count := self._change_count) != self._applied_count:
            try:
                self._bundle_registry.sync_active_bundle()
                self._planner.replan()
            except FacewireError as error:  # For example, the bundle was deleted while it was being read.
                log.error("%s", error)
            else:
                self._applied_count = change_count
