"""Add thumbnails. An existing site keeps no pictures until its operator chooses to."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute("DROP TABLE IF EXISTS thumbnails")
    op.create_table(
        "thumbnails",
        sa.Column(
            "event_id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True, autoincrement=False
        ),
        sa.Column("node_id", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.BigInteger()),
        sa.Column("sequence", sa.BigInteger(), nullable=False),
        sa.Column("stored_at", sa.BigInteger()),
        sa.Column("requested_at", sa.BigInteger()),
        sa.Column("content", sa.LargeBinary()),
    )
    op.create_index("thumbnails_by_sighting", "thumbnails", ["run_id", "sequence"])
    op.create_index("thumbnails_by_time", "thumbnails", ["stored_at"])
    op.create_index("thumbnails_by_request", "thumbnails", ["node_id", "requested_at"])

    connection, settings = op.get_bind(), sa.table("settings", sa.column("key"), sa.column("value", sa.JSON))
    values = {row.key: row.value for row in connection.execute(sa.select(settings))}
    if "secret_key" in values:
        connection.execute(sa.delete(settings).where(settings.c.key == "site"))
        site = {"keep_pictures_days": 0} | values.get("site", {})
        connection.execute(sa.insert(settings).values(key="site", value=site))
