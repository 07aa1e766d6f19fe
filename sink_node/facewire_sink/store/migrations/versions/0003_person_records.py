"""Add people's external ids, groups and expiry dates, photos' file names, and the mark on an expired person's event."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("people", sa.Column("external_id", sa.Text()))
    op.add_column("people", sa.Column("groups", sa.JSON(none_as_null=True)))
    op.add_column("people", sa.Column("expires_on", sa.Text()))
    op.create_index("people_by_external_id", "people", ["external_id"], unique=True)
    op.add_column("photos", sa.Column("file_name", sa.Text()))
    op.add_column("events", sa.Column("expired", sa.Boolean()))
    _subscribe_to_expired_people(op.get_bind())


def _subscribe_to_expired_people(connection: sa.Connection) -> None:
    """A webhook that reports strangers must also report somebody who is no longer valid."""
    webhooks = sa.table("webhooks", sa.column("id"), sa.column("target", sa.JSON()))
    for webhook_id, target in connection.execute(sa.select(webhooks)).all():
        if "unknown" in target["kinds"]:
            target["kinds"].append("expired")
            connection.execute(sa.update(webhooks).where(webhooks.c.id == webhook_id).values(target=target))
