"""The tables. Times are milliseconds since 1970 on the sink's clock. Ids are never used twice."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()

# SQLite only numbers rows by itself in a column declared exactly INTEGER.
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _define_table(name: str, *columns: Column | Index) -> Table:  # type: ignore[type-arg]
    return Table(name, metadata, Column("id", _Serial, primary_key=True), *columns, sqlite_autoincrement=True)


def _define_integers(*names: str) -> list[Column[int]]:
    return [Column(name, BigInteger, nullable=False) for name in names]


settings = Table("settings", metadata, Column("key", Text, primary_key=True), Column("value", JSON, nullable=False))

people = _define_table(
    "people",
    Column("name", Text, nullable=False, unique=True),
    *_define_integers("created_at"),
    Column("external_id", Text),
    Column("groups", JSON(none_as_null=True)),  # a list of names, or null
    Column("expires_on", Text),  # YYYY-MM-DD: the last valid day, in the site's time zone
    Column("former_names", JSON(none_as_null=True)),  # a list, or null; erasure looks for them in rules' names
    Index("people_by_external_id", "external_id", unique=True),
)

photos = _define_table(
    "photos",
    Column("person_id", BigInteger, nullable=False, index=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("landmarks", JSON(none_as_null=True)),  # null for a face crop
    Column("content", LargeBinary),  # null for a face enrolled from a sighting
    Column("event_id", BigInteger),  # the sighting that it was enrolled from, where known
    # The events that were attributed to the person when this face was enrolled from a sighting.
    Column("labelled_event_ids", JSON(none_as_null=True)),
    Column("file_name", Text),  # without its directory; null if unknown
)

features = Table(
    "features",
    metadata,
    Column("photo_id", BigInteger, ForeignKey("photos.id"), primary_key=True),
    Column("extractor_id", Text, primary_key=True),
    Column("vector", LargeBinary, nullable=False),  # little-endian float16
    Column("quality", Float),  # null until it has been measured
)

blob_parts = Table(
    "blob_parts",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("start", BigInteger, primary_key=True),
    *_define_integers("blob_bytes"),
    Column("data", LargeBinary, nullable=False),
)

bundles = _define_table(
    "bundles",
    Column("digest", Text, nullable=False, unique=True),
    Column("family", Text, nullable=False),  # the bundle that this one differs from only in its step
    Column("manifest", LargeBinary),  # null once destroyed
    Column("fitted_on", JSON, nullable=False),  # ids of people
    Column("retired_at", BigInteger),
)

nodes = _define_table(
    "nodes",
    Column("name", Text, nullable=False, unique=True),
    Column("public_key", Text, nullable=False, unique=True),
    Column("revoked", Boolean, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("report", JSON, nullable=False),
)

runs = Table(
    "runs",
    metadata,
    Column("run", BigInteger, primary_key=True),
    Column("node_id", BigInteger, ForeignKey("nodes.id"), primary_key=True),
    *_define_integers("last_sequence", "updated_at"),
)

# Bitmaps of the numbers that datagrams have used; see store/datagrams.py. They never expire, so no replay succeeds.
datagram_windows = Table(
    "datagram_windows",
    metadata,
    *(Column(name, BigInteger, primary_key=True) for name in ("run", "block", "node_id", "kind")),
    *_define_integers("bits"),
    sqlite_with_rowid=False,
)

datagram_streams = Table(
    "datagram_streams",
    metadata,
    Column("node_id", BigInteger, primary_key=True, autoincrement=False),
    Column("streams", JSON, nullable=False),  # the node's latest, newest first
)

_HAS_TRUTH_ID = text("truth_id IS NOT NULL")
_HAS_STRANGER_ID = text("stranger_id IS NOT NULL")

# No foreign keys: checking them would cost more than the insert. The gallery clears its ids when it erases.
events = _define_table(
    "events",
    *_define_integers("node_id", "bundle_id", "mode", "frame", "x1", "y1", "x2", "y2", "captured_at", "received_at"),
    *_define_integers("payload_bytes", "wire_bytes"),
    Column("time_estimated", Boolean, nullable=False),
    Column("has_truth", Boolean, nullable=False),
    Column("truth_id", BigInteger),  # null with has_truth: a stranger
    *_define_integers("outcome"),
    Column("person_id", BigInteger),  # the candidate or null; after a correction, truth_id
    Column("candidate_id", BigInteger),
    Column("score", Float),
    Column("code", LargeBinary),  # the coded embedding, from which the face can be enrolled
    # These three are null on events that were logged before revision 0002.
    Column("quality", Float),
    Column("low_quality", Boolean),
    Column("threshold", Float),
    Column("was_named", Boolean),  # null unless corrected; then, whether the original match accepted the candidate
    Column("expired", Boolean),  # true if the candidate was accepted after their expiry date; otherwise null
    Column("camera", Text, nullable=False, server_default="camera1"),
    Column("stranger_id", BigInteger),  # see store/stranger_numbers.py
    # The id lets PostgreSQL read a page in order.
    Index("events_by_node", "node_id", "id"),
    Index("events_by_mode", "mode", "id"),
    Index("events_by_person", "person_id", "id"),
    Index("events_by_time", "captured_at"),
    Index("events_by_truth", "truth_id", sqlite_where=_HAS_TRUTH_ID, postgresql_where=_HAS_TRUTH_ID),
    Index("events_by_stranger", "stranger_id", "id", sqlite_where=_HAS_STRANGER_ID, postgresql_where=_HAS_STRANGER_ID),
)

# Derived from `events.code`; see store/search_index.py.
search_blocks = Table(
    "search_blocks",
    metadata,
    Column("first_id", BigInteger, primary_key=True),
    Column("bundle_id", BigInteger, primary_key=True),
    Column("offsets", LargeBinary, nullable=False),  # little-endian uint16: each event's id less first_id
    Column("sketches", LargeBinary, nullable=False),
)

# Derived from `events`; see store/sighting_blocks.py.
sighting_blocks = _define_table(
    "sighting_blocks",
    *_define_integers("first_event_id", "last_event_id", "min_time_ms", "max_time_ms", "sighting_count"),
    Column("cameras", JSON, nullable=False),  # pairs of node id and camera name
    # Arrays of `sighting_count` little-endian unsigned integers. The offsets are from min_time_ms.
    *(Column(name, LargeBinary, nullable=False) for name in ("person_ids", "time_offsets", "camera_indexes")),
)

thumbnails = Table(
    "thumbnails",
    metadata,
    Column("event_id", _Serial, primary_key=True, autoincrement=False),
    *_define_integers("node_id"),
    Column("run_id", BigInteger),  # with `sequence`, the node's key for its copy; null if it keeps none
    *_define_integers("sequence"),
    Column("stored_at", BigInteger),  # when `content` arrived
    Column("requested_at", BigInteger),  # null unless a request is queued
    Column("content", LargeBinary),  # WebP or JPEG; null if the sink has no copy
    Index("thumbnails_by_sighting", "run_id", "sequence"),
    Index("thumbnails_by_time", "stored_at"),
    Index("thumbnails_by_request", "node_id", "requested_at"),
)

COUNTS = (
    "faces", "payload_bytes", "wire_bytes", "named", "with_truth", "enrolled_truth", "candidate_right", "person_right",
    "strangers_named", "latency_ms",
)  # fmt: skip

rollups = Table(
    "rollups",
    metadata,
    *(Column(name, BigInteger, primary_key=True) for name in ("span_ms", "start", "node_id", "mode")),
    Column("camera", Text, primary_key=True, server_default="camera1"),
    *_define_integers(*COUNTS, "first_id", "last_id"),
    sqlite_with_rowid=False,
)

tokens = _define_table(
    "tokens",
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    *_define_integers("created_at"),
    Column("expires_at", BigInteger),  # null for a token that never expires
)

audit = _define_table(
    "audit",
    *_define_integers("at"),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("details", JSON, nullable=False),  # ids and settings, never a person's name
)

alerts = _define_table(
    "alerts",
    *_define_integers("at", "node_id"),  # node_id is 0 for an alert about the sink itself
    *_define_integers("last_event_id"),  # orders the alert among the events
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Column("camera", Text),  # null unless the alert is about one camera
    # These two are null unless a rule matched a sighting. `detail` is then empty, so that it holds no name.
    Column("rule_id", BigInteger),
    Column("event_id", BigInteger),
    Column("acknowledged_at", BigInteger),
    Column("acknowledged_by", Text),
    Index("alerts_by_event", "event_id"),
    Index("alerts_by_acknowledgement", "acknowledged_at", "id"),
)

rules = _define_table(
    "rules",
    Column("name", Text, nullable=False, unique=True),
    Column("definition", JSON, nullable=False),  # people and nodes by id; holds the notification URLs
    *_define_integers("event_id", "alert_id"),  # the rule applies after this position in the two logs
)

# One row for each message of a rule. Its text is built when it is sent.
deliveries = _define_table(
    "deliveries",
    *_define_integers("alert_id", "rule_id"),
    Column("destination", Text, nullable=False),  # identifies the receiver; never a URL
    Column("is_thumbnail", Boolean, nullable=False),
    Column("state", Text, nullable=False),  # pending, delivered or dropped
    *_define_integers("attempt_count", "due_at"),
    Column("problem", Text),
    Index("deliveries_by_alert", "alert_id"),
    Index("deliveries_by_queue", "state", "destination", "attempt_count", "id"),
    Index("deliveries_by_rule", "rule_id", "state", "id"),
)

alarms = Table(
    "alarms",
    metadata,
    Column("node_id", BigInteger, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("camera", Text, primary_key=True, server_default=""),  # empty for the whole node
    *_define_integers("at", "count"),
)

# At `steady_ms` on the retention clock (see store/clock.py), the two logs had reached these ids.
log_checkpoints = Table(
    "log_checkpoints",
    metadata,
    Column("steady_ms", BigInteger, primary_key=True, autoincrement=False),
    *_define_integers("event_id", "alert_id"),
)

# A webhook's queue is its cursor in the two logs, so there is no copy of a name for an erasure to miss.
webhooks = _define_table(
    "webhooks",
    Column("name", Text, nullable=False, unique=True),
    Column("secret", Text, nullable=False),
    Column("target", JSON, nullable=False),
    *_define_integers("event_id", "alert_id", "delivered", "dropped"),
    Column("problem", Text),
)

# These two stay empty unless several sinks can share the database.
changes = Table(
    "changes",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("subject", BigInteger, primary_key=True),
    Column("serial", BigInteger, nullable=False, index=True),
)

snapshots = _define_table(
    "snapshots",
    *_define_integers("node_id", "asked_at"),
    Column("jpeg", LargeBinary),
    Column("camera_index", Integer, nullable=False, server_default="0"),
)
