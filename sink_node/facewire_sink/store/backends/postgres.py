"""The PostgreSQL backend, for any number of sinks. An advisory lock admits one writer at a time."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import Connection, Engine, NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from facewire_common.clock import monotonic_s
from facewire_common.errors import ConfigError, DatabaseUnavailableError, StorageError
from facewire_sink.store.coordinator import Coordinator

_Session = psycopg.Connection[tuple[Any, ...]]
_OLDEST_VERSION = 14
_LOCK_CLASS = 0x66616365
# The server ends the session of a sink that freezes or vanishes holding the write or leader lock.
_IDLE_TIMEOUT = "8s"
_LEASE_S = 4
# The URL may override these. They keep an unreachable server from blocking a sink for minutes.
_DEFAULTS = {
    "application_name": "facewire", "target_session_attrs": "read-write", "connect_timeout": "5",
    "keepalives_idle": "4", "keepalives_interval": "2", "keepalives_count": "3", "tcp_user_timeout": "10000",
}  # fmt: skip
_SET_UP = """
    SET client_encoding = 'UTF8'; SET jit = off; SET plan_cache_mode = force_custom_plan;
    SET tcp_keepalives_idle = 4; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 10000;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'
"""


def _get_lock_key(job: str) -> int:
    return zlib.crc32(job.encode()) >> 1


def _build_lock_sql(function: str, job: str) -> str:
    return f"SELECT pg_{function}({_LOCK_CLASS}, {_get_lock_key(job)})"


def _build_timeout_sql(limit: str) -> str:
    return f"SET idle_session_timeout = '{limit}'; SET idle_in_transaction_session_timeout = '{limit}'"


def _parse_url(url: str) -> dict[str, Any]:
    scheme, _, rest = url.strip().partition("://")
    login = rest.rpartition("@")[0]
    # libpq would take part of such a password for the host, and its messages quote the host.
    if scheme in ("postgresql", "postgres") and not {"@", "/", "?"} & set(login):
        with suppress(psycopg.Error, ValueError):
            found = conninfo_to_dict(f"{scheme}://{rest}")
            if all(port.isdigit() for port in str(found.get("port", "")).split(",") if port):
                return _DEFAULTS | found
    raise ConfigError(
        "the database's URL cannot be read; write it like postgresql://USER:PASSWORD@HOST/DATABASE, and "
        "percent-encode any @, /, ? or % in the password"
    )


def _get_session(connection: Connection) -> _Session:
    session = connection.connection.driver_connection
    assert isinstance(session, psycopg.Connection)
    return session


class Postgres:
    is_shared = True

    def __init__(self, url: str) -> None:
        options = _parse_url(url)
        self.name = f"the PostgreSQL database {options.get('host', '')}/{options.get('dbname', '')}"
        self._conninfo = make_conninfo(**options)
        self._check_server()
        self.readers = self._create_engine(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", pool_size=8, max_overflow=-1
        )
        self._unlocked_engine = self._create_engine(
            "BEGIN ISOLATION LEVEL READ COMMITTED", pool_size=2, max_overflow=-1
        )
        self._writers = self._create_engine("BEGIN ISOLATION LEVEL READ COMMITTED", poolclass=NullPool)
        self._writer: Connection | None = None
        self._coordinator = _PostgresCoordinator(self._connect, self.translate_errors)
        self.coordinator: Coordinator = self._coordinator

    def _connect(self) -> _Session:
        session = psycopg.connect(self._conninfo, autocommit=True)
        try:
            session.execute(_SET_UP)
        except psycopg.Error:
            session.close()
            raise
        return session

    def _check_server(self) -> None:
        with self.translate_errors(), self._connect() as session:
            version, encoding = session.info.server_version // 10_000, session.info.parameter_status("server_encoding")
        if version < _OLDEST_VERSION:
            raise ConfigError(f"{self.name} is on version {version}; upgrade it to {_OLDEST_VERSION} or later")
        if encoding != "UTF8":
            raise ConfigError(
                f"{self.name} is encoded as {encoding}, which cannot hold every name; make one with "
                "`createdb --encoding UTF8 --template template0`"
            )

    def _create_engine(self, begin: str, **pooling: Any) -> Engine:
        engine = create_engine(
            "postgresql+psycopg://", creator=self._connect, hide_parameters=True, use_native_hstore=False, **pooling
        )

        @event.listens_for(engine, "begin")
        def start(connection: Connection) -> None:
            connection.exec_driver_sql(begin)

        return engine

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, psycopg.Error) as error:
            cause = getattr(error, "orig", error)
            # The lines after the first may quote a row, and so a name.
            problem = f"the sink cannot use {self.name}: {str(cause).splitlines()[0]}"
            if isinstance(cause, psycopg.errors.InsufficientPrivilege):
                raise StorageError(f"{problem}; make the sink's user the database's owner") from None
            if isinstance(cause, psycopg.errors.DiskFull):
                raise StorageError(f"{problem}; free some disk space on its server") from None
            if isinstance(cause, psycopg.IntegrityError | psycopg.ProgrammingError | psycopg.DataError):
                raise
            raise DatabaseUnavailableError(f"{problem}; check that its server is running, and the URL") from None

    def _acquire_writer(self) -> _Session:
        try:
            self._writer = self._writer or self._writers.connect()
            session = _get_session(self._writer)
            session.execute(f"{_build_lock_sql('advisory_lock', 'write')}; {_build_timeout_sql(_IDLE_TIMEOUT)}")
        except (DBAPIError, psycopg.Error):
            self._drop_writer()
            raise
        return session

    def _drop_writer(self) -> None:
        if self._writer is not None:
            self._writer.invalidate()
            self._writer.close()
            self._writer = None

    @contextmanager
    def lock_writer(self) -> Iterator[None]:
        with self.translate_errors():
            try:
                session = self._acquire_writer()
            except psycopg.OperationalError:  # The session dated from before the server restarted.
                session = self._acquire_writer()
        try:
            yield
        finally:
            try:
                session.execute(f"{_build_lock_sql('advisory_unlock', 'write')}; {_build_timeout_sql('0')}")
            except psycopg.Error:
                self._drop_writer()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        # SQLAlchemy would connect again, and write without the write lock.
        if self._writer is None or self._writer.invalidated:
            raise DatabaseUnavailableError(f"the sink lost its connection to {self.name}; try again")
        with self._writer.begin():
            yield self._writer

    def begin_unlocked(self) -> AbstractContextManager[Connection]:
        return self._unlocked_engine.begin()

    def purge_deleted_data(self, write_lock: AbstractContextManager[object]) -> bool:
        """Autovacuum waits for many dead rows, which these tables may never have. Neither overwrites anything."""
        with self.translate_errors(), self._connect() as session:
            session.execute(
                "VACUUM (TRUNCATE false) people, photos, features, bundles, blob_parts, thumbnails, search_blocks, "
                "sighting_blocks, rules, alerts, deliveries, snapshots"
            )
            # The log's indexes hold no features, and scanning them takes time proportional to the event count.
            session.execute("VACUUM (TRUNCATE false, INDEX_CLEANUP false) events")
        return True

    def close(self) -> None:
        self._coordinator.close()
        self._drop_writer()
        for engine in (self.readers, self._unlocked_engine, self._writers):
            engine.dispose()


class _PostgresCoordinator(Coordinator):
    """Uses advisory locks, which the server releases when a session ends."""

    def __init__(
        self, connect: Callable[[], _Session], translate_errors: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._connect, self._translate_errors = connect, translate_errors
        self._presence: _Session | None = None
        self._term, self._is_leader, self._alive_until_s = 0, False, 0.0

    @contextmanager
    def lock_job(self, job: str) -> Iterator[Callable[[], None]]:
        def run(statement: str) -> None:
            with self._translate_errors():
                session.execute(statement)

        with self._translate_errors():
            session = self._connect()
        try:
            run(_build_lock_sql("advisory_lock", job))
            yield lambda: run("SELECT 1")
        finally:
            session.close()

    def renew_lease(self) -> None:
        started_s = monotonic_s()
        with self._translate_errors():
            try:
                if self._presence is None:
                    self._presence = self._connect()
                    self._presence.execute(
                        f"{_build_lock_sql('advisory_lock_shared', 'presence')}; {_build_timeout_sql(_IDLE_TIMEOUT)}"
                    )
                statement = "SELECT true" if self._is_leader else _build_lock_sql("try_advisory_lock", "lead")
                is_leader = self._presence.execute(statement).fetchone() == (True,)
            except psycopg.Error:
                self.close()
                raise
        self._term += is_leader and not self._is_leader
        self._is_leader, self._alive_until_s = is_leader, started_s + _LEASE_S

    def close(self) -> None:
        self._is_leader, self._alive_until_s = False, 0.0
        if self._presence is not None:
            self._presence.close()
            self._presence = None

    def get_leader_term(self) -> int | None:
        return self._term if self._is_leader and self.is_reachable() else None

    def is_reachable(self) -> bool:
        return monotonic_s() < self._alive_until_s

    def count_peers(self) -> int:
        query = (
            f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = {_LOCK_CLASS} AND objid = "
            f"{_get_lock_key('presence')} "
            "AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        )
        with self._translate_errors(), self._connect() as session:
            return len(session.execute(query).fetchall()) - (self._presence is not None)
