"""Add strangers' numbers and the search index. The sink fills both in the background."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("events", sa.Column("stranger_id", sa.BigInteger()))
    is_numbered = sa.text("stranger_id IS NOT NULL")
    op.create_index(
        "events_by_stranger", "events", ["stranger_id", "id"], sqlite_where=is_numbered, postgresql_where=is_numbered
    )
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute("DROP TABLE IF EXISTS search_blocks")
    op.create_table(
        "search_blocks",
        sa.Column("first_id", sa.BigInteger(), primary_key=True),
        sa.Column("bundle_id", sa.BigInteger(), primary_key=True),
        sa.Column("offsets", sa.LargeBinary(), nullable=False),
        sa.Column("sketches", sa.LargeBinary(), nullable=False),
    )
