"""Running sums of the event log by minute, hour and day, so that statistics never read millions of events."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    Executable,
    Select,
    case,
    delete,
    func,
    literal,
    select,
    true,
    union_all,
)
from sqlalchemy.dialects.postgresql import insert

from facewire_common.clock import DAY_MS
from facewire_sink.store.schema import COUNTS, events, rollups

_SPANS_MS = (DAY_MS, 3_600_000, 60_000)
END_OF_TIME_MS = 100_000 * DAY_MS
FIRST_PERSON_ID = case((events.c.was_named.is_(None), events.c.person_id), (events.c.was_named, events.c.candidate_id))
"""An event's `person_id` before any correction."""


@dataclass(frozen=True)
class Scope:
    """Events captured from `since_ms` and before `until_ms`."""

    since_ms: int = 0
    until_ms: int = END_OF_TIME_MS
    node_id: int | None = None
    mode: int | None = None
    camera: str | None = None


def _count_where(condition: ColumnElement[bool]) -> ColumnElement[int]:
    return func.sum(case((condition, 1), else_=0))


def _build_sums(sign: int = 1) -> list[ColumnElement[Any]]:
    event = events.c
    sums = {
        "faces": func.count(),
        "payload_bytes": func.sum(event.payload_bytes),
        "wire_bytes": func.sum(event.wire_bytes),
        "named": func.count(event.person_id),
        "with_truth": _count_where(event.has_truth),
        "enrolled_truth": _count_where(event.has_truth & event.truth_id.is_not(None)),
        "candidate_right": _count_where(event.has_truth & (event.candidate_id == event.truth_id)),
        "person_right": _count_where(event.has_truth & FIRST_PERSON_ID.is_not_distinct_from(event.truth_id)),
        "strangers_named": _count_where(event.has_truth & event.truth_id.is_(None) & FIRST_PERSON_ID.is_not(None)),
        "latency_ms": func.sum(event.received_at - event.captured_at),
    }
    return [(sums[name] * sign).label(name) for name in COUNTS]


def _select_lesser(a: ColumnElement[int], b: ColumnElement[int]) -> ColumnElement[int]:
    return case((a < b, a), else_=b)


def build_upsert(condition: ColumnElement[bool], sign: int = 1, *, regroup: bool = True) -> Executable:
    """A statement that adds the matching events to the sums, or with `sign` -1 subtracts them.

    PostgreSQL lets a statement change each row only once, so it needs `regroup`. SQLite is quicker without.
    """
    minute = (events.c.captured_at - events.c.captured_at % _SPANS_MS[-1]).label("minute")
    ids = func.min(events.c.id).label("first_id"), func.max(events.c.id).label("last_id")
    # "+ 0" keeps SQLite from scanning a whole index only to avoid a sort.
    keys = minute, (events.c.node_id + 0).label("node"), (events.c.mode + 0).label("kind"), events.c.camera
    minutes = select(*keys, *_build_sums(sign), *ids).where(condition).group_by(*keys).subquery()
    spans = union_all(*(select(literal(span).label("ms")) for span in _SPANS_MS)).subquery()
    start = minutes.c.minute - minutes.c.minute % spans.c.ms
    groups, aggregates = (spans.c.ms, start, minutes.c.node, minutes.c.kind, minutes.c.camera), list(minutes.c)[4:]
    rows: Select[*tuple[Any, ...]] = select(*groups, *aggregates)
    if regroup:
        *counts, first_id, last_id = aggregates
        rows = select(*groups, *map(func.sum, counts), func.min(first_id), func.max(last_id)).group_by(*groups)
    rows = rows.join_from(minutes, spans, true()).where(true())
    statement = insert(rollups).from_select(list(rollups.c), rows)
    old, new = rollups.c, statement.excluded
    return statement.on_conflict_do_update(
        index_elements=list(rollups.primary_key),
        set_={
            **{name: old[name] + new[name] for name in COUNTS},
            "first_id": _select_lesser(old.first_id, new.first_id),
            "last_id": -_select_lesser(-old.last_id, -new.last_id),
        },
    )


def delete_empty(connection: Connection, until_ms: int) -> None:
    for span in _SPANS_MS:
        old = (rollups.c.span_ms == span) & (rollups.c.start <= until_ms)
        connection.execute(delete(rollups).where(old, rollups.c.faces == 0))


def _split_range(since: int, until: int, spans: tuple[int, ...]) -> Iterator[tuple[int | None, int, int]]:
    """Cover a time range with the longest whole spans that fit. None marks an edge too short for any."""
    if since >= until:
        return
    if not spans:
        yield None, since, until
        return
    first, last = -(-since // spans[0]) * spans[0], until // spans[0] * spans[0]
    if first >= last:
        yield from _split_range(since, until, spans[1:])
        return
    yield spans[0], first, last
    yield from _split_range(since, first, spans[1:])
    yield from _split_range(last, until, spans[1:])


def _build_queries(scope: Scope, with_sums: bool) -> Iterator[Select[Any]]:
    """For each part of the time range: its sums by node, mode and camera, or else its lowest and highest event id."""
    for span, since, until in _split_range(scope.since_ms, scope.until_ms, _SPANS_MS):
        if span is None:
            table, counts, ids = events, _build_sums(), (events.c.id, events.c.id)
            within = (events.c.captured_at >= since) & (events.c.captured_at < until)
        else:
            table, counts = rollups, [func.sum(rollups.c[name]) for name in COUNTS]
            ids = rollups.c.first_id, rollups.c.last_id
            within = (rollups.c.span_ms == span) & (rollups.c.start >= since) & (rollups.c.start < until)
        # The time range is the most selective condition; "+ 0" keeps SQLite from using the other indexes.
        node, mode = table.c.node_id + 0, table.c.mode + 0
        for column, value in ((node, scope.node_id), (mode, scope.mode), (table.c.camera, scope.camera)):
            if value is not None:
                within &= column == value
        query: Select[Any] = (
            select(node, mode, table.c.camera, *counts).group_by(node, mode, table.c.camera)
            if with_sums
            else select(func.min(ids[0]), func.max(ids[1]))
        )
        yield query.where(within)


def sum_camera_totals(connection: Connection, scope: Scope) -> dict[tuple[int, int, str], dict[str, int]]:
    """The sums named in COUNTS, by node id, mode and camera."""
    totals: dict[tuple[int, int, str], dict[str, int]] = {}
    for query in _build_queries(scope, with_sums=True):
        for node_id, mode, camera, *counts in map(list, connection.execute(query).all()):
            total = totals.setdefault((node_id, mode, camera), dict.fromkeys(COUNTS, 0))
            for name, count in zip(COUNTS, counts, strict=True):
                total[name] += int(count)  # PostgreSQL's sums are decimals.
    return {key: total for key, total in sorted(totals.items()) if total["faces"]}


def merge_cameras(camera_totals: dict[tuple[int, int, str], dict[str, int]]) -> dict[tuple[int, int], dict[str, int]]:
    totals: dict[tuple[int, int], dict[str, int]] = {}
    for (node_id, mode, _), sums in camera_totals.items():
        previous = totals.get((node_id, mode), {})
        totals[node_id, mode] = {name: previous.get(name, 0) + count for name, count in sums.items()}
    return totals


def sum_totals(connection: Connection, scope: Scope) -> dict[tuple[int, int], dict[str, int]]:
    """The sums named in COUNTS, by node id and mode."""
    return merge_cameras(sum_camera_totals(connection, scope))


def sum_series(connection: Connection, scope: Scope, step_ms: int) -> dict[tuple[int, int], dict[str, int]]:
    """The sums named in COUNTS, by the start of each step and by mode. The step and the range are whole minutes."""
    span = next(span for span in _SPANS_MS if step_ms % span == scope.since_ms % span == scope.until_ms % span == 0)
    row = rollups.c
    start = (row.start - (row.start - scope.since_ms) % step_ms).label("step")
    query = select(start, row.mode, *(func.sum(row[name]) for name in COUNTS))
    query = query.where(row.span_ms == span, row.start >= scope.since_ms, row.start < scope.until_ms, row.faces > 0)
    for column, value in ((row.node_id, scope.node_id), (row.mode, scope.mode), (row.camera, scope.camera)):
        if value is not None:
            query = query.where(column == value)
    rows = connection.execute(query.group_by(start, row.mode).order_by(start, row.mode)).all()
    return {(row[0], row[1]): dict(zip(COUNTS, map(int, row[2:]), strict=True)) for row in rows}


def find_id_range(connection: Connection, scope: Scope) -> tuple[int, int]:
    """Bounds on the ids of the events in a scope."""
    bounds = [connection.execute(query).one() for query in _build_queries(scope, with_sums=False)]
    ids = [event_id for pair in bounds for event_id in pair if event_id is not None]
    return min(ids, default=0), max(ids, default=0)
