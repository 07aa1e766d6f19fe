"""Add rules and their deliveries, and let an alert refer to an event and be acknowledged."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def _create_table(name: str, *columns: sa.Column) -> None:  # type: ignore[type-arg]
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute(f"DROP TABLE IF EXISTS {name}")
    id_column = sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)
    op.create_table(name, id_column, *columns, sqlite_autoincrement=True)


def _define_integers(*names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, sa.BigInteger(), nullable=False) for name in names]


def upgrade() -> None:
    for name in ("rule_id", "event_id", "acknowledged_at"):
        op.add_column("alerts", sa.Column(name, sa.BigInteger()))
    op.add_column("alerts", sa.Column("acknowledged_by", sa.Text()))
    op.create_index("alerts_by_event", "alerts", ["event_id"])
    op.create_index("alerts_by_acknowledgement", "alerts", ["acknowledged_at", "id"])
    _create_table(
        "rules",
        sa.Column("name", sa.Text(), nullable=False, unique=True),
        sa.Column("definition", sa.JSON(), nullable=False),
        *_define_integers("event_id", "alert_id"),
    )
    _create_table(
        "deliveries",
        *_define_integers("alert_id", "rule_id"),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("is_thumbnail", sa.Boolean(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        *_define_integers("attempt_count", "due_at"),
        sa.Column("problem", sa.Text()),
    )
    op.create_index("deliveries_by_alert", "deliveries", ["alert_id"])
    op.create_index("deliveries_by_queue", "deliveries", ["state", "destination", "attempt_count", "id"])
    op.create_index("deliveries_by_rule", "deliveries", ["rule_id", "state", "id"])
