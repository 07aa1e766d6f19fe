"""Pairs entries with exits, and totals the stays by person and day. It does no I/O; docs/presence.md has the rules."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from facewire_sink.store.sighting_blocks import Integers

HOUR_MS = 3_600_000
REPEAT_INTERVAL_MS = 600_000
"""Consecutive sightings in one direction that are at most this far apart are one passage."""
MAX_STAY_MS = 26 * HOUR_MS
"""A 24-hour shift, with a handover and a change of daylight saving time."""
MAX_BREAK_MS, MAX_SHIFT_MS = 3 * HOUR_MS, 16 * HOUR_MS
CONTEXT_MS = 2 * MAX_STAY_MS
"""How far outside a range of days a sighting can affect them."""
MISSING = -1
# Leaves 26 bits of a sort key for the person's index, and allows a range of 2.1 years.
_TIME_BITS = 36

Flags = NDArray[np.bool_]


class Stays(NamedTuple):
    """Parallel arrays, ordered by person and time. One of a stay's two times may be MISSING."""

    person_indexes: Integers
    entries_ms: Integers
    exits_ms: Integers
    is_last: Flags
    """Whether it is the person's last."""


class DayTotals(NamedTuple):
    """Parallel arrays, with an element for each person and day that has a stay. Times may be MISSING."""

    person_indexes: Integers
    day_indexes: Integers
    first_entries_ms: Integers
    last_exits_ms: Integers
    durations_ms: Integers
    """Of the complete stays, or MISSING if there are none."""
    has_missing_entry: Flags
    has_missing_exit: Flags
    is_on_site: Flags


def build_sort_keys(person_indexes: Integers, offsets_ms: Integers, is_exit: Flags) -> Integers:
    """One integer for each sighting, which sorts by person, then time, then entry before exit. Offsets are >= 0.

    `person_indexes` must be dense, since a person's id may not fit in the key.
    """
    return (person_indexes << _TIME_BITS | offsets_ms) << 1 | is_exit


def _mark_group_starts(is_boundary: Flags) -> Flags:
    return np.concatenate(([True], is_boundary))


def _mark_group_ends(is_boundary: Flags) -> Flags:
    return np.concatenate((is_boundary, [True]))


def pair_stays(key_batches: Iterable[Integers]) -> Stays:
    """The times in the result are offsets, like those given to `build_sort_keys`."""
    keys = np.concatenate([np.empty(0, np.int64), *key_batches])
    if not len(keys):
        return Stays(keys, keys, keys, np.empty(0, bool))
    keys.sort()
    # A step to another person exceeds every interval below, since no offset comes near 2 ** _TIME_BITS.
    is_exit = keys.astype(np.uint8) & 1 == 1
    keys >>= 1
    is_boundary = (np.diff(keys) > REPEAT_INTERVAL_MS) | (is_exit[1:] != is_exit[:-1])
    # An entry is the first sighting of its passage, and an exit the last.
    indexes = np.flatnonzero((is_exit & _mark_group_ends(is_boundary)) | (~is_exit & _mark_group_starts(is_boundary)))
    keys, is_exit = keys[indexes], is_exit[indexes]

    is_boundary = is_exit[:-1] | ~is_exit[1:] | (np.diff(keys) > MAX_STAY_MS)
    starts, ends = np.flatnonzero(_mark_group_starts(is_boundary)), np.flatnonzero(_mark_group_ends(is_boundary))
    entries_ms, exits_ms = keys[starts], keys[ends]
    person_indexes = entries_ms >> _TIME_BITS
    for times_ms, is_missing in ((entries_ms, is_exit[starts]), (exits_ms, ~is_exit[ends])):
        times_ms &= 2**_TIME_BITS - 1
        times_ms[is_missing] = MISSING
    return Stays(person_indexes, entries_ms, exits_ms, _mark_group_ends(person_indexes[1:] != person_indexes[:-1]))


def total_days(stays: Stays, midnights_ms: Integers, now_ms: int) -> DayTotals:
    """`stays` is not empty. Day `i` starts at `midnights_ms[i]`; earlier stays get the index -1."""
    person_indexes, entries_ms, exits_ms, is_last = stays
    has_no_entry, has_no_exit = entries_ms == MISSING, exits_ms == MISSING
    starts_ms, ends_ms = np.where(has_no_entry, exits_ms, entries_ms), np.maximum(entries_ms, exits_ms)

    # A stay after a short break takes the date of its shift's first stay, so that a night shift stays in one row.
    shift_starts = np.flatnonzero(_mark_group_starts(is_last[:-1] | (starts_ms[1:] - ends_ms[:-1] > MAX_BREAK_MS)))
    shift_starts_ms = np.repeat(starts_ms[shift_starts], np.diff(shift_starts, append=len(starts_ms)))
    dated_ms = np.where(starts_ms - shift_starts_ms <= MAX_SHIFT_MS, shift_starts_ms, starts_ms)
    day_indexes = np.searchsorted(midnights_ms, dated_ms, side="right") - 1

    is_boundary = is_last[:-1] | (day_indexes[1:] != day_indexes[:-1])
    firsts, lasts = np.flatnonzero(_mark_group_starts(is_boundary)), np.flatnonzero(_mark_group_ends(is_boundary))
    is_open = is_last & has_no_exit & (entries_ms >= now_ms - MAX_STAY_MS)
    has_complete_stay = np.logical_or.reduceat(~(has_no_entry | has_no_exit), firsts)
    return DayTotals(
        person_indexes[firsts],
        day_indexes[firsts],
        entries_ms[firsts],
        exits_ms[lasts],
        np.where(has_complete_stay, np.add.reduceat(ends_ms - starts_ms, firsts), MISSING),
        np.logical_or.reduceat(has_no_entry, firsts),
        np.logical_or.reduceat(has_no_exit & ~is_open, firsts),
        is_open[lasts],
    )
