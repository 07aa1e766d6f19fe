"""Maps sparse person ids to dense indexes. Every restore skips up to a million ids."""

from collections.abc import Iterable

import numpy as np

from facewire_sink.store.sighting_blocks import Integers

NOT_FOUND = -1


class IdLookup:
    """A direct-mapped hash table, with a binary search for its misses. It is several times faster than the search."""

    def __init__(self, ids: Iterable[int]) -> None:
        self.ids = sorted(ids)
        # The sentinel keeps the result of every search in range.
        self._ids = np.array([*self.ids, np.iinfo(np.int64).max], np.int64)
        self._slot_mask = 2 ** (8 * len(self._ids)).bit_length() - 1
        self._slots = np.zeros(self._slot_mask + 1, np.int64)
        self._slots[self._ids & self._slot_mask] = np.arange(len(self._ids))

    def find_indexes(self, ids: Integers) -> Integers:
        """Return the index in `self.ids` of each of `ids`, or NOT_FOUND."""
        indexes: Integers = self._slots[ids & self._slot_mask]
        misses = np.flatnonzero(self._ids[indexes] != ids)
        candidates = np.searchsorted(self._ids, missed_ids := ids[misses])
        indexes[misses] = np.where(self._ids[candidates] == missed_ids, candidates, NOT_FOUND)
        return indexes
