"""Lists who is on site, and reports attendance by person and day."""

import csv
import io
from dataclasses import dataclass, fields
from datetime import date, datetime, time, timedelta, tzinfo
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from facewire_common.cli.output import escape_spreadsheet_cell
from facewire_common.clock import to_datetime, to_unix_ms, unix_time_ms
from facewire_common.errors import InvalidArgumentError, NotFoundError
from facewire_sink.gallery.directory import PersonDirectory
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.presence.directions import classify_sightings, collect_directions, has_direction
from facewire_sink.presence.id_lookup import NOT_FOUND, IdLookup
from facewire_sink.presence.stays import (
    CONTEXT_MS,
    HOUR_MS,
    MAX_STAY_MS,
    MISSING,
    Stays,
    build_sort_keys,
    pair_stays,
    total_days,
)
from facewire_sink.presence.tracker import PresenceTracker
from facewire_sink.site import Site
from facewire_sink.store import sighting_blocks
from facewire_sink.store.database import Database

_MAX_DAY_COUNT = 366
_DEFAULT_DAY_COUNT = 7
_YEARS = range(1970, 9999)


class PersonPresence(BaseModel):
    person: str
    person_id: int
    expired: bool = Field(description="Their record is past its expiry date now.")
    on_site: bool
    since: datetime | None = Field(description="When they entered. Null unless they are on site.")
    missing_exit: bool = Field(description="They entered over 26 hours ago, and no exit has been seen.")
    last_seen: datetime
    node: str = Field(description="With `camera`, where they were last seen, whatever its direction.")
    node_id: int
    camera: str


class PresenceReport(BaseModel):
    items: list[PersonPresence]
    time_zone: str
    has_directions: bool = Field(description="False if no node or camera is `in` or `out`.")


# Not Pydantic models: a month has tens of thousands of rows, and they need no validation.
@dataclass(slots=True)
class AttendanceDay:
    date: date
    person: str
    person_id: int
    external_id: str | None
    first_in: Annotated[datetime | None, Field(description="Null if the day's first entry was not seen.")]
    last_out: Annotated[datetime | None, Field(description="Null if the day's last stay has no exit.")]
    hours: Annotated[float | None, Field(description="The sum of the complete stays. Null if there are none.")]
    missing_entry: bool
    missing_exit: bool
    on_site: Annotated[bool, Field(description="The day's last stay is still in progress.")]


@dataclass
class AttendanceReport:
    items: list[AttendanceDay]
    since: date
    until: date
    time_zone: str
    has_directions: bool


class AttendanceQuery(NamedTuple):
    """Both dates are included."""

    since: date | None = None
    until: date | None = None
    person: str | None = None
    group: str | None = None


def _list_dates(query: AttendanceQuery, today: date) -> list[date]:
    """The requested dates, and the one after them. Raises InvalidArgumentError."""
    for name, value in (("since", query.since), ("until", query.until)):
        if value is not None and value.year not in _YEARS:
            raise InvalidArgumentError(f"{name} ({value}) must be in the years {_YEARS[0]} to {_YEARS[-1]}")
    until = query.until or today
    since = query.since or until - timedelta(_DEFAULT_DAY_COUNT - 1)
    if since > until:
        raise InvalidArgumentError(f"the date range is reversed: since ({since}) is later than until ({until})")
    if (day_count := (until - since).days + 1) > _MAX_DAY_COUNT:
        raise InvalidArgumentError(f"{since} to {until} is {day_count} days; ask for at most {_MAX_DAY_COUNT}")
    return [since + timedelta(index) for index in range(day_count + 1)]


def _to_local_times(offsets_ms: list[int], origin_ms: int, time_zone: tzinfo) -> list[datetime | None]:
    return [
        None if offset_ms == MISSING else datetime.fromtimestamp((origin_ms + offset_ms) / 1000, time_zone)
        for offset_ms in offsets_ms
    ]


def _format_cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return escape_spreadsheet_cell(value) if isinstance(value, str) else value


def format_attendance_csv(report: AttendanceReport) -> str:
    columns, text = [field.name for field in fields(AttendanceDay)], io.StringIO()
    rows = ([_format_cell(getattr(day, column)) for column in columns] for day in report.items)
    csv.writer(text).writerows(chain([columns], rows))
    return text.getvalue()


class PresenceService:
    def __init__(self, database: Database, directory: PersonDirectory, node_registry: NodeRegistry, site: Site) -> None:
        self._database, self._directory, self._node_registry, self._site = database, directory, node_registry, site
        self.tracker = PresenceTracker(database, node_registry)

    def _select_people(self, person: str | None, group: str | None) -> dict[int, str]:
        """Names by id, in the order of the names. Raises NotFoundError for an unknown person or group."""
        names = self._directory.names.copy()
        if group is not None:
            names = {key: name for key, name in names.items() if self._directory.is_in_group(key, group)}
            if not names:
                raise NotFoundError(f"nobody is in a group called {group!r}")
        if person is not None:
            person_id = self._directory.get_id(person)
            names = {person_id: names[person_id]} if person_id in names else {}
        return dict(sorted(names.items(), key=lambda item: (item[1].casefold(), item[0])))

    def list_presence(self, person: str | None, group: str | None, *, include_off_site: bool) -> PresenceReport:
        state, now_ms, items = self.tracker.compute_state(), unix_time_ms(), []
        for person_id, name in self._select_people(person, group).items():
            entry_ms, last = state.entries_ms.get(person_id), state.by_person.get(person_id)
            if last is not None and (entry_ms is not None or include_off_site):
                node_id, camera = last.camera
                item = PersonPresence(
                    person=name,
                    person_id=person_id,
                    expired=self._directory.is_expired(person_id, now_ms),
                    on_site=entry_ms is not None,
                    since=None if entry_ms is None else to_datetime(entry_ms),
                    missing_exit=entry_ms is not None and now_ms - entry_ms > MAX_STAY_MS,
                    last_seen=to_datetime(last.time_ms),
                    node=self._node_registry.get(node_id).name,
                    node_id=node_id,
                    camera=camera,
                )
                items.append(item)
        has_directions = has_direction(collect_directions(self._node_registry))
        return PresenceReport(items=items, time_zone=self._site.settings.time_zone, has_directions=has_directions)

    def _read_stays(self, people: IdLookup, start_ms: int, end_ms: int) -> Stays:
        """The person indexes refer to `people.ids`, and the times are offsets from `start_ms`."""
        key_batches = []
        with self._database.read() as connection:
            blocks, directions = sighting_blocks.list_blocks(connection), collect_directions(self._node_registry)
            block_ids = [block.id for block in blocks if block.max_time_ms >= start_ms and block.min_time_ms < end_ms]
            for batch in chain(
                sighting_blocks.read_blocks(connection, block_ids), sighting_blocks.read_unpacked(connection, blocks)
            ):
                is_passage, is_exit = classify_sightings(batch, directions)
                person_indexes = people.find_indexes(batch.person_ids)
                keys = build_sort_keys(person_indexes, batch.times_ms - start_ms, is_exit)
                is_in_range = (batch.times_ms >= start_ms) & (batch.times_ms < end_ms)
                key_batches.append(keys[is_passage & is_in_range & (person_indexes != NOT_FOUND)])
        return pair_stays(key_batches)

    def report_attendance(self, query: AttendanceQuery) -> AttendanceReport:
        """Rows are ordered by date and name. Raises InvalidArgumentError or NotFoundError."""
        self._database.apply_remote_changes()
        time_zone, now_ms = self._site.get_time_zone(), unix_time_ms()
        dates = _list_dates(query, to_datetime(now_ms).astimezone(time_zone).date())
        midnights_ms = np.array([to_unix_ms(datetime.combine(day, time(), time_zone)) for day in dates], np.int64)
        origin_ms = int(midnights_ms[0]) - CONTEXT_MS
        names = self._select_people(query.person, query.group)
        people = IdLookup(names)
        stays = self._read_stays(people, origin_ms, int(midnights_ms[-1]) + CONTEXT_MS)
        days: list[dict[int, AttendanceDay]] = [{} for _ in dates[:-1]]
        if len(stays.person_indexes):
            columns = [each.tolist() for each in total_days(stays, midnights_ms - origin_ms, now_ms - origin_ms)]
            columns[2:4] = (_to_local_times(column, origin_ms, time_zone) for column in columns[2:4])
            for person_index, index, first_in, last_out, duration_ms, *flags in zip(*columns, strict=True):
                if 0 <= index < len(days):
                    person_id = people.ids[person_index]
                    external_id = self._directory.get_attributes(person_id).external_id
                    hours = None if duration_ms == MISSING else round(duration_ms / HOUR_MS, 4)
                    days[index][person_id] = AttendanceDay(
                        dates[index], names[person_id], person_id, external_id, first_in, last_out, hours, *flags
                    )
        items = [day[person_id] for day in days if day for person_id in names if person_id in day]
        has_directions = has_direction(collect_directions(self._node_registry))
        return AttendanceReport(items, dates[0], dates[-2], time_zone.key, has_directions)
