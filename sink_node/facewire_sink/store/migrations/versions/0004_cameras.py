"""Add the camera's name to events, rollups, alerts and alarms. Older rows belong to their node's default camera."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("events", sa.Column("camera", sa.Text(), nullable=False, server_default="camera1"))
    op.add_column("alerts", sa.Column("camera", sa.Text()))
    op.add_column("snapshots", sa.Column("camera_index", sa.Integer(), nullable=False, server_default="0"))
    _extend_primary_key("rollups", ["span_ms", "start", "node_id", "mode"], "camera1", sqlite_with_rowid=False)
    _extend_primary_key("alarms", ["node_id", "kind"], "")
    op.execute("UPDATE alarms SET camera = 'camera1' WHERE kind = 'camera_failed'")


def _extend_primary_key(table: str, key_columns: list[str], default: str, **table_options: bool) -> None:
    """Add the column `camera` to the primary key. SQLite does that by copying the table."""
    with op.batch_alter_table(table, table_kwargs=table_options, naming_convention={"pk": f"{table}_pkey"}) as batch:
        batch.add_column(sa.Column("camera", sa.Text(), nullable=False, server_default=default))
        batch.drop_constraint(f"{table}_pkey", type_="primary")
        batch.create_primary_key(f"{table}_pkey", [*key_columns, "camera"])
