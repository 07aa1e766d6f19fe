"""Add the state that deduplicates datagrams."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute("DROP TABLE IF EXISTS datagram_windows")
    op.execute("DROP TABLE IF EXISTS datagram_streams")
    op.create_table(
        "datagram_windows",
        *(sa.Column(name, sa.BigInteger(), primary_key=True) for name in ("run", "block", "node_id", "kind")),
        sa.Column("bits", sa.BigInteger(), nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "datagram_streams",
        sa.Column("node_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("streams", sa.JSON(), nullable=False),
    )
