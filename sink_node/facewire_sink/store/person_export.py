"""Queries for the export of everything that is held on one person."""

from typing import NamedTuple

import numpy as np
from sqlalchemy import Connection, select, union

from facewire_sink.store.schema import events, features, photos


class PhotoFeatures(NamedTuple):
    photo_id: int
    extractor_id: str
    vector: list[float]


def list_features(connection: Connection, person_id: int) -> list[PhotoFeatures]:
    query = select(features).join_from(features, photos).where(photos.c.person_id == person_id)
    return [
        PhotoFeatures(row.photo_id, row.extractor_id, np.frombuffer(row.vector, "<f2").tolist())
        for row in connection.execute(query.order_by(photos.c.id))
    ]


def list_event_ids(connection: Connection, person_id: int) -> list[int]:
    """Return the events that name the person or are labelled as theirs, in order."""
    queries = (select(events.c.id).where(column == person_id) for column in (events.c.person_id, events.c.truth_id))
    return sorted(connection.scalars(union(*queries)))
