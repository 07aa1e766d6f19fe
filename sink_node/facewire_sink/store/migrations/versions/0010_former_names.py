"""Add the names that people had before a rename or a merge."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("people", sa.Column("former_names", sa.JSON(none_as_null=True)))
