"""The thesis's protocol (section 1.3.1), scaled to smaller directories, with or without strangers."""

from dataclasses import dataclass

import numpy as np

from facewire_common.datatypes import Ids
from facewire_common.errors import ConfigError

_DRAWN = 100
_TESTED = 10
_STRANGER_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Split:
    """Rows of a dataset. Only `train` is ever fitted on."""

    train: Ids
    test: Ids
    """Other photos of the people in `train`."""
    strangers: Ids
    """Photos of people who are not in `train`."""

    @property
    def probes(self) -> Ids:
        return np.concatenate([self.test, self.strangers])


@dataclass(frozen=True)
class Protocol:
    splits: int = 10
    seed: int = 0
    enrol: int | None = None
    """Photos of each person to train on. By default nine in ten, up to 90."""
    open_set: bool = False
    """Whether a quarter of the people, drawn anew for each split, are kept out as strangers."""

    def split(self, labels: Ids, index: int) -> Split:
        """The same whatever the number of splits. Raises ConfigError if too few photos or people are given."""
        # Unlike a Generator's, a RandomState's stream is the same in every release of NumPy.
        random = np.random.RandomState([self.seed, index])
        by_label = np.argsort(labels, kind="stable")
        starts = np.flatnonzero(np.diff(labels[by_label])) + 1
        people = [random.permutation(rows) for rows in np.split(by_label, starts)]
        testable = [person for person, rows in enumerate(people) if len(rows) > 1]
        if len(testable) < 2:
            raise ConfigError("at least two people need two usable photos or more: one to enrol and one to test")
        strangers: set[int] = set()
        if self.open_set:
            if len(people) < 3:
                raise ConfigError("--open-set needs at least three people: two to enrol and one to be a stranger")
            spared = random.choice(testable, 2, replace=False)
            others = random.permutation(np.setdiff1d(np.arange(len(people)), spared))
            strangers = set(others[: max(1, round(len(people) * _STRANGER_SHARE))].tolist())
        train: list[int] = []
        test: list[int] = []
        unknown: list[int] = []
        for person, rows in enumerate(people):
            if person in strangers:
                unknown.extend(rows[:_DRAWN])
            else:
                trained, tested = self._sizes(len(rows))
                train.extend(rows[:trained])
                test.extend(rows[trained : trained + tested])
        return Split(*(np.sort(np.array(rows, np.int64)) for rows in (train, test, unknown)))

    def _sizes(self, photos: int) -> tuple[int, int]:
        """How many of one person's photos to train on and to test. A single photo is enrolled and not tested."""
        if photos == 1:
            return 1, 0
        if self.enrol is not None:
            trained = min(self.enrol, photos - 1)
            return trained, min(_TESTED, photos - trained)
        drawn = min(photos, _DRAWN)
        tested = max(1, round(drawn * _TESTED / _DRAWN))
        return drawn - tested, tested
