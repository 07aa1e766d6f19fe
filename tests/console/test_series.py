from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from facewire_sink.store import events, rollups
from facewire_sink.store.database import Database

MINUTE_MS = 60_000


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    random = np.random.default_rng(0)
    limits = {"node_id": 3, "mode": 2, "captured_at": 4 * 1440 * MINUTE_MS, "payload_bytes": 100, "has_truth": 2}
    columns = events.EventRow._fields[:14]
    rows = [tuple(int(random.integers(limits.get(name, 1))) for name in columns) for _ in range(500)]
    with closing(Database(tmp_path_factory.mktemp("log") / "log.db")) as database:
        with database.write() as connection:
            events.append_events(connection, [events.EventRow(*row) for row in rows])
        yield database


@given(st.sampled_from([1, 7, 60, 360, 1440]), st.sampled_from([0, 1, 60, 1440]), st.sampled_from([None, 1]))
def test_each_step_of_a_series_is_the_total_of_its_time(log, step_minutes, since_minutes, node_id):
    step_ms, since_ms = step_minutes * MINUTE_MS, since_minutes * MINUTE_MS
    expected = {}
    with log.read() as connection:
        found = rollups.sum_series(connection, rollups.Scope(since_ms, since_ms + 3 * step_ms, node_id), step_ms)
        for start in range(since_ms, since_ms + 3 * step_ms, step_ms):
            for (_, mode), sums in rollups.sum_totals(
                connection, rollups.Scope(start, start + step_ms, node_id)
            ).items():
                before = expected.get((start, mode), {})
                expected[start, mode] = {name: count + before.get(name, 0) for name, count in sums.items()}
    assert found == expected
