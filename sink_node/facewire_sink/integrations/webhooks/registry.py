"""Adds and removes webhooks, and runs a worker for each."""

from facewire_common.clock import monotonic_s
from facewire_common.errors import ConflictError, NotFoundError
from facewire_sink.events.feed import Feed
from facewire_sink.gallery.directory import PersonDirectory, clean_name
from facewire_sink.integrations.webhooks.request import Target, generate_secret
from facewire_sink.integrations.webhooks.worker import WebhookWorker
from facewire_sink.site import Site
from facewire_sink.store import audit, changes, log_ids, webhooks
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.webhooks import WebhookRecord

MAX_WEBHOOKS = 32
_CLOSE_TIMEOUT_S = 1


class WebhookRegistry:
    def __init__(self, database: Database, feed: Feed, directory: PersonDirectory, site: Site) -> None:
        self._database, self._feed, self._directory, self._site = database, feed, directory, site
        self._workers: dict[int, WebhookWorker] = {}

    def start(self) -> None:
        with self._database.state_lock, self._database.read() as connection:
            self._reload(connection)
            self._database.change_feed.subscribe(changes.WEBHOOKS, self._reload, include_local_changes=False)

    def _start_worker(self, record: WebhookRecord) -> None:
        worker = WebhookWorker(record, self._database, self._feed, self._directory, self._site)
        worker.start()
        self._workers[record.id] = worker

    def _reload(self, connection: Connection, _: object = None) -> None:
        records = {record.id: record for record in webhooks.list_webhooks(connection)}
        for webhook_id in self._workers.keys() - records.keys():
            self._workers.pop(webhook_id).stop()
        for webhook_id in sorted(records.keys() - self._workers.keys()):
            self._start_worker(records[webhook_id])

    def list_workers(self) -> list[WebhookWorker]:
        return list(self._workers.values())

    def get_worker(self, webhook_id: int) -> WebhookWorker:
        if (worker := self._workers.get(webhook_id)) is None:
            raise NotFoundError(f"no webhook has the id {webhook_id}")
        return worker

    def add_webhook(self, name: str, target: Target, actor: str) -> WebhookWorker:
        """It receives the events and alerts that are logged from now on."""
        name = clean_name(name)
        with self._database.write() as connection:
            if any(worker.name == name for worker in self.list_workers()):
                raise ConflictError(f"there is already a webhook called {name!r}; remove it or choose another name")
            if len(self._workers) >= MAX_WEBHOOKS:
                raise ConflictError(f"a site has at most {MAX_WEBHOOKS} webhooks; remove one, or use MQTT")
            start = log_ids.get_end(connection)
            record = webhooks.add_webhook(connection, name, generate_secret(), target.model_dump(), start)
            audit.append_entry(connection, actor, "webhook.add", webhook_id=record.id, origin=target.origin)
            self._database.on_commit(lambda: self._start_worker(record))
        return self.get_worker(record.id)

    def remove_webhook(self, webhook_id: int, actor: str) -> None:
        with self._database.write() as connection:
            worker = self.get_worker(webhook_id)
            webhooks.delete_webhook(connection, webhook_id)
            audit.append_entry(connection, actor, "webhook.remove", webhook_id=webhook_id)
            self._database.on_commit(lambda: self._workers.pop(webhook_id))
        worker.close(0)

    def close(self) -> None:
        deadline_s = monotonic_s() + _CLOSE_TIMEOUT_S
        for worker in self.list_workers():
            worker.stop()
        for worker in self.list_workers():
            worker.close(deadline_s - monotonic_s())
