"""Administers the site: its settings, health, audit log and backups."""

from collections.abc import Callable, Iterator

from facewire_sink.site import Site, SiteSettings
from facewire_sink.store import audit
from facewire_sink.store.backup import stream_backup
from facewire_sink.store.database import Database


class SiteService:
    def __init__(
        self,
        database: Database,
        site: Site,
        apply_settings: Callable[[SiteSettings], None],
        save_node_state: Callable[[], None],
    ) -> None:
        self._database, self._site = database, site
        self._apply_settings, self._save_node_state = apply_settings, save_node_state

    def change_settings(self, changes: SiteSettings, actor: str) -> SiteSettings:
        self._site.change(changes, actor)
        self._apply_settings(self._site.settings)
        return self._site.settings

    def is_healthy(self) -> bool:
        """Whether the sink can use its database. Does no I/O."""
        return self._database.coordinator.is_reachable() and not self._database.change_feed.restart_reason

    def list_audit_entries(self, after_id: int, limit: int) -> list[audit.AuditRecord]:
        with self._database.read() as connection:
            return audit.list_entries(connection, after_id, limit)

    def create_backup(self, actor: str) -> tuple[int, Iterator[bytes]]:
        """Return the backup's size in bytes, and its content in chunks."""
        self._save_node_state()
        return stream_backup(self._database, actor)
