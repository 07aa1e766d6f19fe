from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from facewire_common.protocol import messages as m
from facewire_lab.testing.simulated_node import build_idle_status
from facewire_sink.nodes.registry import NodeRegistry
from facewire_sink.nodes.telemetry import Health
from facewire_sink.store import audit, schema
from facewire_sink.store.database import Database

# Name, mode set on the sink, mode reported, revoked, and the mode expected after the upgrade.
NODES = [
    ("own config", None, m.Mode.LOCAL, False, "local"),
    ("ignored cta", "cta", m.Mode.LOCAL, False, "local"),
    ("withdrawn", "atc", m.Mode.LOCAL, False, "atc"),
    ("revoked", None, m.Mode.LOCAL, True, None),
    ("plain", None, m.Mode.ATC, False, None),
    ("new", None, None, False, None),
]


@pytest.mark.parametrize("backend", ["sqlite", pytest.param("postgres", marks=pytest.mark.system)])
def test_the_upgrade_grants_local_mode_to_the_nodes_that_use_it(backend, tmp_path, request):
    location = tmp_path / "facewire.db" if backend == "sqlite" else request.getfixturevalue("postgres").new_url()
    url = f"sqlite:///{location}" if backend == "sqlite" else sa.make_url(location).set(drivername="postgresql+psycopg")
    config, engine = Config(), sa.create_engine(url, poolclass=sa.NullPool)
    config.set_main_option("script_location", "facewire_sink.store:migrations")
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        for name, set_mode, reported_mode, revoked, _ in NODES:
            health = Health.from_status(build_idle_status(m.Origin(1, b""))._replace(mode=reported_mode or m.Mode.ATC))
            report = {} if reported_mode is None else {"allows_pixels": False, "health": health.model_dump()}
            values = {"revoked": revoked, "settings": {"mode": set_mode}, "report": report}
            connection.execute(schema.nodes.insert().values(name=name, public_key=name, **values))
    with closing(Database(location)) as database, database.read() as connection:
        modes = [node.settings.mode for node in NodeRegistry(database).by_id.values()]
        entries = audit.list_entries(connection, 0, 10)
    assert modes == [expected for *_, expected in NODES]
    assert sorted(entry.details["node_id"] for entry in entries if entry.action == "node.grant_local") == [1, 2]
