"""Add face quality, corrected identities, token expiry and the checkpoints that retention uses."""

import re
import time

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("events", sa.Column("quality", sa.Float()))
    op.add_column("events", sa.Column("low_quality", sa.Boolean()))
    op.add_column("events", sa.Column("threshold", sa.Float()))
    op.add_column("features", sa.Column("quality", sa.Float()))
    op.add_column("photos", sa.Column("event_id", sa.BigInteger()))
    op.add_column("photos", sa.Column("labelled_event_ids", sa.JSON(none_as_null=True)))
    op.add_column("tokens", sa.Column("expires_at", sa.BigInteger()))
    op.add_column("events", sa.Column("was_named", sa.Boolean()))
    # `pg_restore --clean` of an older dump leaves the tables that the dump does not know.
    op.execute("DROP TABLE IF EXISTS log_checkpoints")
    op.create_table(
        "log_checkpoints",
        sa.Column("steady_ms", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("event_id", sa.BigInteger(), nullable=False),
        sa.Column("alert_id", sa.BigInteger(), nullable=False),
    )
    _apply_corrections(op.get_bind())
    _subscribe_to_unclear_faces(op.get_bind())
    _expire_console_logins(op.get_bind())
    _grant_local_mode(op.get_bind())
    _start_retention_clock(op.get_bind())


def _start_retention_clock(connection: sa.Connection) -> None:
    """Make checkpoints from up to 2,000 evenly spaced rows of each log, and start the clock at the last activity.

    Rows dated in the future are skipped, and a row is never taken to be older than one that was logged before it.
    """
    now_ms = time.time_ns() // 10**6
    checkpoints: dict[int, dict[str, int]] = {}
    for table, time_column, id_column in (("events", "received_at", "event_id"), ("alerts", "at", "alert_id")):
        bounds = f"SELECT (SELECT min(id) FROM {table}), (SELECT max(id) FROM {table})"
        first_id, last_id = connection.execute(sa.text(bounds)).one()
        if first_id is None:
            continue
        ids = ", ".join(map(str, range(last_id, first_id - 1, -((last_id - first_id) // 2000 + 1))))
        query = f"SELECT id, {time_column} FROM {table} WHERE id IN ({ids}) AND {time_column} <= {now_ms} ORDER BY id"
        newest_ms = 0
        for row_id, logged_ms in connection.execute(sa.text(query)).all():
            newest_ms = max(newest_ms, logged_ms)
            checkpoints.setdefault(newest_ms, {"steady_ms": newest_ms, "event_id": 0, "alert_id": 0})[id_column] = (
                row_id
            )
    if checkpoints:
        connection.execute(
            sa.text("INSERT INTO log_checkpoints VALUES (:steady_ms, :event_id, :alert_id)"), list(checkpoints.values())
        )
        start_ms = max(*checkpoints, connection.scalar(sa.text(f"SELECT max(at) FROM audit WHERE at <= {now_ms}")) or 0)
        settings = sa.table("settings", sa.column("key"), sa.column("value", sa.JSON()))
        connection.execute(settings.insert().values(key="clock", value=[start_ms, start_ms]))


def _grant_local_mode(connection: sa.Connection) -> None:
    """Nodes used to select local mode themselves. Record a grant for each node that is using it."""
    nodes = sa.table(
        "nodes",
        sa.column("id"),
        sa.column("revoked", sa.Boolean),
        sa.column("settings", sa.JSON),
        sa.column("report", sa.JSON),
    )
    audit = sa.table(
        "audit", sa.column("at", sa.BigInteger), sa.column("actor"), sa.column("action"), sa.column("details", sa.JSON)
    )
    for node_id, revoked, settings, report in connection.execute(sa.select(nodes)).all():
        # A node that allows no pixels ignored the mode cta, and used its own.
        selects_own_mode = not settings.get("mode") or (settings["mode"] == "cta" and not report.get("allows_pixels"))
        if not revoked and selects_own_mode and (report.get("health") or {}).get("mode") == "local":
            connection.execute(
                nodes.update().where(nodes.c.id == node_id).values(settings=settings | {"mode": "local"})
            )
            entry = {"at": time.time_ns() // 10**6, "actor": "upgrade", "action": "node.grant_local"}
            connection.execute(audit.insert().values(**entry, details={"node_id": node_id}))


def _expire_console_logins(connection: sa.Connection) -> None:
    """End the console logins that were issued without an expiry."""
    for token_id, name in connection.execute(sa.text("SELECT id, name FROM tokens")).all():
        if re.fullmatch("console [0-9a-f]{8}", name):
            connection.execute(sa.text("UPDATE tokens SET expires_at = 0 WHERE id = :id"), {"id": token_id})


def _apply_corrections(connection: sa.Connection) -> None:
    """Copy each operator's answer to person_id. It reads only the corrected events, through indexes.

    Revision 0001 stored corrections and a sensor's labels alike. The audit log lists the former. A named stranger is
    an unnamed event whose truth is a person with a face that was enrolled from a sighting.
    """
    audit = sa.table("audit", sa.column("action"), sa.column("details", sa.JSON()))
    entries = connection.scalars(sa.select(audit.c.details).where(audit.c.action == "event.correct"))
    event_ids = [{"id": event_id} for event_id in {details["event_id"] for details in entries}]
    columns = "SELECT id, captured_at, node_id, mode, person_id, truth_id FROM events"
    named_strangers = (
        f"{columns} WHERE truth_id IN (SELECT person_id FROM photos WHERE content IS NULL) AND person_id + 0 IS NULL"
    )
    rows = set(connection.execute(sa.text(named_strangers)))
    for parameters in event_ids:
        rows.update(connection.execute(sa.text(f"{columns} WHERE id = :id AND has_truth AND outcome < 5"), parameters))
    if not rows:
        return
    connection.execute(
        sa.text("UPDATE events SET was_named = person_id IS NOT NULL, person_id = truth_id WHERE id = :id"),
        [{"id": row.id} for row in rows],
    )
    connection.execute(
        sa.text(
            "UPDATE rollups SET named = named + :change "
            "WHERE span_ms = :span_ms AND start = :start AND node_id = :node_id AND mode = :mode"
        ),
        [
            {
                "change": (row.truth_id is not None) - (row.person_id is not None),
                "span_ms": span_ms,
                "start": row.captured_at - row.captured_at % span_ms,
                "node_id": row.node_id,
                "mode": row.mode,
            }
            for row in rows
            for span_ms in (60_000, 3_600_000, 86_400_000)
        ],
    )


def _subscribe_to_unclear_faces(connection: sa.Connection) -> None:
    """`unknown` used to include unclear faces. A webhook that had it must still hear of somebody in a mask."""
    webhooks = sa.table("webhooks", sa.column("id"), sa.column("target", sa.JSON()))
    for webhook_id, target in connection.execute(sa.select(webhooks)).all():
        if "unknown" in target["kinds"]:
            target["kinds"].append("unclear")
            connection.execute(sa.update(webhooks).where(webhooks.c.id == webhook_id).values(target=target))
