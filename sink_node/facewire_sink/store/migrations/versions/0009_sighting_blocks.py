"""Add the packed sightings for presence and attendance. The sink fills the table in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_INTEGERS = ("first_event_id", "last_event_id", "min_time_ms", "max_time_ms", "sighting_count")
_ARRAYS = ("person_ids", "time_offsets", "camera_indexes")


def upgrade() -> None:
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute("DROP TABLE IF EXISTS sighting_blocks")
    op.create_table(
        "sighting_blocks",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        *(sa.Column(name, sa.BigInteger(), nullable=False) for name in _INTEGERS),
        sa.Column("cameras", sa.JSON(), nullable=False),
        *(sa.Column(name, sa.LargeBinary(), nullable=False) for name in _ARRAYS),
        sqlite_autoincrement=True,
    )
