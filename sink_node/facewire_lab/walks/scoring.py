"""Scoring of labelled video of people who walk past a camera. docs/cameras.md gives the layout and the rule."""

import csv
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from facewire_common.datatypes import Box
from facewire_common.errors import ConfigError

Subset = Literal["all", "odd", "even"]

_COLUMNS = ("frame", "person", "x", "y")
_MAX_FRAME_OFFSET = 10
_BOX_MARGIN = 1 / 8
"""On each side, so that a box is widened by a quarter."""


class Label(NamedTuple):
    frame: int
    person: str
    point: complex


class Report(NamedTuple):
    """An event, reduced to what is scored."""

    frame: int
    box: Box
    name: str | None


@dataclass(frozen=True)
class Walk:
    video: Path
    gallery: dict[str, Path]
    """Each enrolled person's directory of photos."""
    labels: list[Label]

    def find_person(self, frame: int, box: Box) -> str | None:
        """The labelled person in `box` who is nearest in time, and then to its centre. None for a bystander."""
        x1, y1, x2, y2 = box
        centre, reach = complex(x1 + x2, y1 + y2) / 2, complex(x2 - x1, y2 - y1) * (0.5 + _BOX_MARGIN)
        candidates = [
            (abs(label.frame - frame), abs(offset), label.person)
            for label in self.labels
            if abs(label.frame - frame) <= _MAX_FRAME_OFFSET
            and abs((offset := label.point - centre).real) <= reach.real
            and abs(offset.imag) <= reach.imag
        ]
        return min(candidates)[2] if candidates else None

    def score_reports(self, reports: Iterable[Report]) -> dict[str, int]:
        shown = [(self.find_person(report.frame, report.box), report.name) for report in reports]
        event_counts = Counter(person for person, _ in shown if person is not None)
        people = {label.person for label in self.labels}
        return {
            "people": len(people),
            "logged": len(event_counts),
            "enrolled": len(people & set(self.gallery)),
            "named": len({person for person, name in shown if person is not None and name == person}),
            "wrong": sum(person is not None and name not in (None, person) for person, name in shown),
            "duplicates": event_counts.total() - len(event_counts),
            "unlabelled": len(shown) - event_counts.total(),
        }


def load_walk(directory: Path, subset: Subset = "all") -> Walk:
    """`subset` selects people by their position in the sorted gallery, counted from 1. Raises ConfigError."""
    video, gallery, labels = directory / "video.mp4", directory / "gallery", directory / "faces.csv"
    if not directory.is_dir():
        raise ConfigError(f"{directory} is not a directory")
    present = {video.name: video.is_file(), "gallery/": gallery.is_dir(), labels.name: labels.is_file()}
    if missing := [name for name, is_present in present.items() if not is_present]:
        raise ConfigError(f"{directory} lacks {', '.join(missing)}; expected video.mp4, gallery/PERSON/ and faces.csv")
    people = sorted(path for path in gallery.iterdir() if path.is_dir() and not path.name.startswith("."))
    people = {"all": people, "odd": people[::2], "even": people[1::2]}[subset]
    if not people:
        raise ConfigError(f"{gallery} has nobody to enrol; expected one subdirectory of photos for each person")
    return Walk(video, {path.name: path for path in people}, _read_labels(labels))


def _read_labels(path: Path) -> list[Label]:
    try:
        reader = csv.DictReader(path.read_text("utf-8-sig").splitlines(), restval="")
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot read {path} as UTF-8 text: {error}") from None
    reader.fieldnames = [name.strip().lower() for name in reader.fieldnames or ()]
    if not set(_COLUMNS) <= set(reader.fieldnames):
        raise ConfigError(f"{path} must begin with the comma-separated header {','.join(_COLUMNS)}")
    labels = []
    for row in reader:
        frame, person, x, y = values = [row[column].strip() for column in _COLUMNS]
        try:
            if any(values):
                labels.append(Label(int(frame), person, complex(float(x), float(y))))
        except ValueError:
            raise ConfigError(
                f"{path}, line {reader.line_num}: frame must be an integer, and x and y numbers"
            ) from None
        if any(values) and not person:
            raise ConfigError(f"{path}, line {reader.line_num}: person is empty")
    if not labels:
        raise ConfigError(f"{path} has no labelled face")
    return labels
