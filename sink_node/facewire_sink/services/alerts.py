"""Lists alerts with their deliveries, and acknowledges them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from pydantic import BaseModel, Field
from pydantic_core import to_json

from facewire_common.clock import unix_time_ms
from facewire_common.errors import NotFoundError
from facewire_sink.events.feed import Feed
from facewire_sink.events.models import Alert
from facewire_sink.store import alerts, audit, deliveries, rule_matches
from facewire_sink.store.alerts import AlertRecord
from facewire_sink.store.database import Connection, Database
from facewire_sink.store.deliveries import State, get_destination_label


class Delivery(BaseModel):
    rule_id: int
    destination: str = Field(description="A notification URL's scheme, `webhook` or `mqtt`.")
    thumbnail: bool
    state: State
    attempts: int
    problem: str | None = Field(description="Why the last attempt failed.")


class AlertDetails(Alert):
    deliveries: list[Delivery] = Field(description="The messages that rules have sent or queued for it.")


class AlertService:
    def __init__(self, database: Database, feed: Feed) -> None:
        self._database, self._feed = database, feed

    def _build_details(self, connection: Connection, records: Sequence[AlertRecord]) -> list[AlertDetails]:
        by_alert_id = defaultdict[int, list[Delivery]](list)
        for record in deliveries.list_deliveries(connection, [record.id for record in records]):
            by_alert_id[record.alert_id].append(
                Delivery(
                    rule_id=record.rule_id,
                    destination=get_destination_label(record.destination),
                    thumbnail=record.is_thumbnail,
                    state=record.state,
                    attempts=record.attempt_count,
                    problem=record.problem,
                )
            )
        return [AlertDetails(**vars(self._feed.build_alert(each)), deliveries=by_alert_id[each.id]) for each in records]

    def list_alerts(
        self, after_id: int, limit: int, is_newest_first: bool, is_acknowledged: bool | None
    ) -> list[AlertDetails]:
        with self._database.read() as connection:
            records = alerts.list_alerts(connection, after_id, limit, is_newest_first, is_acknowledged)
            return self._build_details(connection, records)

    def export_matches(self, event_ids: Collection[int]) -> Iterator[tuple[str, bytes]]:
        """The alerts about these events, for a person's export. A rule's name is omitted: it may name somebody else."""
        with self._database.read() as connection:
            records = rule_matches.list_matches(connection, event_ids)
        if records:
            yield "alerts.jsonl", b"".join(to_json(record._asdict()) + b"\n" for record in records)

    def acknowledge_alert(self, alert_id: int, actor: str) -> AlertDetails:
        """An alert that is already acknowledged keeps its first acknowledgement."""
        with self._database.write() as connection:
            if alerts.acknowledge_alerts(connection, alert_id, alert_id, actor, unix_time_ms()):
                audit.append_entry(connection, actor, "alert.acknowledge", alert_id=alert_id)
            if (record := alerts.find_alert(connection, alert_id)) is None:
                raise NotFoundError(f"no alert has the id {alert_id}")
            return self._build_details(connection, [record])[0]

    def acknowledge_up_to(self, last_id: int, actor: str) -> int:
        """Return how many alerts were newly acknowledged."""
        with self._database.write() as connection:
            if count := alerts.acknowledge_alerts(connection, 0, last_id, actor, unix_time_ms()):
                audit.append_entry(connection, actor, "alert.acknowledge", last_alert_id=last_id, count=count)
        return count
