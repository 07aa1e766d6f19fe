"""Moving to PostgreSQL, and being told plainly when a database will not do."""

from contextlib import closing

import pytest

from facewire_common.errors import ConfigError, ConflictError, DatabaseUnavailableError, StorageError
from facewire_common.protocol import messages as m
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.testing.harness import ProcessHarness, find_free_ports
from facewire_lab.testing.simulated_node import SimulatedNode
from facewire_sink.store import settings
from facewire_sink.store.backup import restore
from facewire_sink.store.database import Database
from facewire_sink.store.transfer import move, open_site
from tests.integrations.support import add_person
from tests.scale.support import claim, enrol, identify
from tests.support.site import list_events


@pytest.mark.parametrize(
    "url",
    [
        "mysql://ana:hunter2@127.0.0.1/site",
        "postgresql://ana:hun@ter2@127.0.0.1/site",
        "postgresql://ana:hun/ter2@127.0.0.1/site",
        "postgresql://ana:hun%ter2@127.0.0.1/site",
        "postgresql://127.0.0.1:hunter2/site",
        "postgresql://127.0.0.1/site?pasword=hunter2",
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(url):
    with pytest.raises(ConfigError, match="percent-encode") as refusal:
        Database(url)
    assert "ter2" not in str(refusal.value)


def test_a_server_that_is_not_there_is_named_without_the_password(tmp_path):
    with ProcessHarness(tmp_path, f"postgresql://ana:hunter2@127.0.0.1:{find_free_ports(1)[0]}/site") as harness:
        refused = harness.run("sink", "--data", harness.data, "--http", "127.0.0.1:0", check=False)
        assert "hunter2" not in refused.stderr + harness.run("sink", "--help").stdout
    assert refused.returncode and "127.0.0.1/site" in refused.stderr and "server is running" in refused.stderr


@pytest.mark.system
def test_an_unsuitable_database_is_refused_with_the_cause(postgres):
    with pytest.raises(StorageError, match="password authentication failed"):
        Database(postgres.new_url().replace("s3cret", "wrong"))
    with pytest.raises(ConfigError, match="LATIN1"):
        Database(postgres.new_url("ENCODING LATIN1 TEMPLATE template0"))
    url = postgres.new_url()
    postgres.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC, pg_database_owner", url)
    with pytest.raises(StorageError, match="owner"):
        Database(url)


@pytest.mark.system
def test_a_sink_that_loses_its_session_never_writes_without_the_write_lock(postgres, closer):
    url = postgres.new_url()
    database = closer(Database(url))
    with database.write_lock:
        postgres.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'", url)
        for _ in range(2):
            with pytest.raises(DatabaseUnavailableError), database.write() as connection:
                settings.SettingKey("key", None).write(connection, "lost")
    with database.write() as connection:
        assert settings.SettingKey("key", None).read(connection) is None


@pytest.mark.system
def test_the_purge_vacuums_the_tables_that_erasure_changes(postgres, closer):
    database = closer(Database(postgres.new_url()))
    assert database.purge_deleted_data()

    def list_vacuumed_tables():
        with database.read() as connection:
            query = "SELECT relname FROM pg_stat_user_tables WHERE vacuum_count > 0"
            return set(connection.exec_driver_sql(query).scalars())

    assert list_vacuumed_tables() >= {"people", "photos", "events", "sighting_blocks", "rules", "alerts", "deliveries"}


@pytest.mark.system
def test_a_sink_stops_trusting_its_memory_when_the_database_goes_back(postgres, closer):
    url = postgres.new_url()
    database = closer(Database(url))
    with database.write() as connection:
        settings.SettingKey("key", None).write(connection, 1)
    database.apply_remote_changes()
    postgres.sql("DELETE FROM changes", url)
    with pytest.raises(DatabaseUnavailableError, match="earlier state"):
        database.apply_remote_changes()


@pytest.mark.system
def test_a_moved_site_keeps_its_data_and_cursors(tmp_path, postgres, models, closer):
    url, wakeup = postgres.new_url(), closer(WakeupSocket())
    with ProcessHarness(tmp_path) as harness:
        harness.start_sink("--models", models)
        ana, erased = enrol(harness, "Ana \\N 🙂", 0), add_person(harness, "Erased")
        harness.call("DELETE", f"/people/{erased}")
        harness.call("POST", "/tokens", json={"name": "viewer"})
        harness.add_node("gate", "local")
        with closing(SimulatedNode(harness.config("gate"), wakeup)) as node:
            node.handshake(m.Mode.LOCAL)
            node.request(batch := claim(node, ana))

        def everything():
            figures = {key: value for key, value in harness.call("GET", "/stats").items() if key != "links"}
            return figures, [harness.call("GET", path) for path in ("/people", "/events", "/tokens", "/codec", "/site")]

        before = everything()
        with pytest.raises(ConflictError, match="stop it first"):
            move(harness.data, url, print)
        harness.sink.terminate()
        harness.sink.wait()
        with pytest.raises(ConfigError, match="facewire move"):
            open_site(harness.data, url)
        assert "1 events" in harness.run("move", "--data", harness.data, "--database", url).stdout
        with pytest.raises(ConflictError, match="already holds a site"):
            move(harness.data, url, print)

        harness.start_sink("--database", url)
        assert everything() == before and identify(harness, 0)["candidate"] == "Ana \\N 🙂"
        assert add_person(harness, "New") > erased
        again = closer(SimulatedNode(harness.config("gate"), wakeup))
        again.handshake(m.Mode.LOCAL)
        assert isinstance(again.request(batch), m.Ack) and isinstance(again.request(claim(again, ana)), m.Ack)
        assert [event["id"] for event in list_events(harness, "gate")] == [1, 2]
    with pytest.raises(ConfigError, match="is in PostgreSQL"):
        open_site(harness.data, None)
    with pytest.raises(ConflictError, match="is in PostgreSQL"):
        restore(harness.data / "facewire.db", harness.data, replace=True)
