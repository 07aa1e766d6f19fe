"""Describes one event, with the runner-up, which the log does not store."""

from pydantic import BaseModel, Field

from facewire_common.errors import NotFoundError
from facewire_sink.events.features import EventFeatureReader
from facewire_sink.events.feed import Feed
from facewire_sink.events.models import Event
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.store import events
from facewire_sink.store.database import Database
from facewire_sink.store.events import EventRecord


class RunnerUp(BaseModel):
    person: str
    person_id: int
    score: float


class EventDetails(Event):
    candidate_id: int | None
    runner_up: RunnerUp | None = Field(
        description="The best match but `candidate` in the current gallery. Null if the event stores no features."
    )


class EventDetailsService:
    def __init__(self, database: Database, directory: PersonDirectory, feed: Feed, reader: EventFeatureReader) -> None:
        self._database, self._directory, self._feed, self._reader = database, directory, feed, reader

    def get_event(self, event_id: int) -> EventDetails:
        with self._database.read() as connection:
            if (record := events.find_event(connection, event_id)) is None:
                raise NotFoundError(f"no event has the id {event_id}")
        event = self._feed.build_event(record)
        return EventDetails(**vars(event), candidate_id=record.candidate_id, runner_up=self._find_runner_up(record))

    def _find_runner_up(self, record: EventRecord) -> RunnerUp | None:
        for loaded_bundle, _, vectors in self._reader.decode_by_bundle([(record.bundle_id, record.code)]):
            matches = loaded_bundle.get_classifier().rank(vectors[0], 2, record.quality)
            for person_id, score in zip(matches.candidate_ids.tolist(), matches.scores.tolist(), strict=True):
                if person_id != record.candidate_id and (name := self._directory.names.get(person_id)) is not None:
                    return RunnerUp(person=name, person_id=person_id, score=round(score, 4))
        return None
