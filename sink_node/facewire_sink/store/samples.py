"""Samples the gallery's photos, from which the size of a face as JPEG is estimated."""

from sqlalchemy import Connection, func, select

from facewire_sink.store.schema import people, photos


def sample_one_photo_per_person(connection: Connection, limit: int) -> list[tuple[bytes, list[list[float]] | None]]:
    """Return the content and landmarks of each person's first photo, for up to `limit` people."""
    first_photo_query = select(func.min(photos.c.id)).where(
        photos.c.person_id == people.c.id, photos.c.content.is_not(None)
    )
    first_id = first_photo_query.scalar_subquery()
    photo_ids = connection.scalars(select(first_id).select_from(people).where(first_id.is_not(None)).limit(limit)).all()
    rows = connection.execute(select(photos.c.content, photos.c.landmarks).where(photos.c.id.in_(photo_ids)))
    return [(row.content, row.landmarks) for row in rows]
