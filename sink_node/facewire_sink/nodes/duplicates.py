"""Detects that several sensors use one node's key, as they do after an SD card is cloned.

One sensor's runs follow each other: none resumes once a later one has begun, and each has a higher start count than
those before it. No clock is involved, so neither skew between sinks nor a clock jump can cause a false alert.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

_MAX_RUNS_PER_OUTBOX = 3
_MAX_RUNS = 9


class SensorRun(NamedTuple):
    """One start of a sensor process."""

    outbox_id: int
    start_count: int | None
    """None from release 0.1, and from a sensor that cannot write to its disk."""
    erasures: int
    """The last erasure count that the run confirmed."""
    successor_outbox_id: int | None = None
    """The outbox of the first other run that was active after this one was known."""


Runs = Mapping[int, SensorRun]
"""By run id, oldest first. Never mutated, so a reference is a snapshot."""


def find_duplicate(earlier_runs: Runs, run_id: int, run: SensorRun) -> SensorRun | None:
    """A run of another sensor, if there is one. `run` must have been active after all `earlier_runs` were known."""
    others = [other for other_id, other in earlier_runs.items() if other_id != run_id]
    if (known := earlier_runs.get(run_id)) is not None and known.successor_outbox_id is not None:
        return others[-1] if others else known
    for other in reversed(others):
        if other.outbox_id == run.outbox_id:
            if other.successor_outbox_id not in (None, run.outbox_id):
                return next((each for each in reversed(others) if each.outbox_id != run.outbox_id), other)
            if run.start_count and other.start_count and run.start_count <= other.start_count:
                return other
    return None


def record_run(runs: Runs, earlier_run_ids: Iterable[int], run_id: int, run: SensorRun) -> Runs:
    """Add or update `run`, as the successor of those of `earlier_run_ids` that have none."""
    updates = {
        other_id: other._replace(successor_outbox_id=run.outbox_id)
        for other_id in earlier_run_ids
        if other_id != run_id and (other := runs.get(other_id)) is not None and other.successor_outbox_id is None
    }
    return merge_runs(runs, updates | {run_id: run})


def merge_runs(older: Runs, newer: Runs) -> Runs:
    """The union, without the oldest runs. A run keeps a successor that either side has recorded."""
    merged = {**older, **newer}
    merged |= {
        run_id: merged[run_id]._replace(successor_outbox_id=run.successor_outbox_id)
        for run_id, run in older.items()
        if run.successor_outbox_id is not None
    }
    # The limit for each outbox keeps a sensor that restarts often from evicting one that seldom connects.
    kept, counts = [], Counter[int]()
    for run_id, run in reversed(merged.items()):
        counts[run.outbox_id] += 1
        if counts[run.outbox_id] <= _MAX_RUNS_PER_OUTBOX:
            kept.append((run_id, run))
    return dict(reversed(kept[:_MAX_RUNS]))
