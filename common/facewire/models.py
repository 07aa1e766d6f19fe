"""The API's request and response bodies. Generated from the OpenAPI schema by `facewire_lab.clientgen`; do not edit."""

from __future__ import annotations

import datetime as dt
from typing import Any

from pydantic import Field

from facewire.base import Model


class AcceptedVisits(Model):
    event_ids: list[int]


class Access(Model):
    role: str
    """One of: admin, read."""


class AcknowledgedCount(Model):
    acknowledged: int


class AddedNode(Model):
    id: int
    name: str
    public_key: str
    state: str
    """One of: new, online, asleep, stopped, silent, revoked."""
    last_seen: dt.datetime | None
    reported_at: dt.datetime | None
    """When `health` was reported."""
    next_report_due: dt.datetime | None
    """At the latest. Null if no report is expected."""
    settings: NodeSettings
    budget_bytes: int | None
    budget_warning: str | None
    """Set if the budget cannot pay for the models that it still needs."""
    initial_mode: str | None
    """The mode written into its config when it was added, if recorded."""
    removed: bool
    allows_pixels: bool | None
    allows_thumbnails: bool | None
    """Its own config lets it keep a picture of each face."""
    local_mode_refused: bool
    """Its config asks for local mode, which has not been granted."""
    duplicate_key: bool
    """Several sensors have used its key. Only a new key clears this."""
    erasure_pending: bool
    """The node may still hold data of somebody who has been erased."""
    bytes_up: int
    bytes_down: int
    dropped: int
    """Sightings that the node had to discard."""
    refused: int
    health: Health | None
    config: str
    """The node's config file. Its secret key is kept nowhere else."""


class AddedToken(Model):
    id: int
    token: str
    """It is shown only this once."""


class AddedWebhook(Model):
    id: int
    name: str
    origin: str
    """The URL without its path, which may be a secret."""
    kinds: list[str]
    format: str
    delivered: int
    dropped: int
    """Refused five times, or undelivered after a day."""
    behind: int
    """Events and alerts that it has yet to consider."""
    problem: str | None
    """Why the last request failed."""
    secret: str
    """It signs every request, and is shown only this once."""


class Alert(Model):
    id: int
    at: dt.datetime
    node: str | None
    """Null if the alert is about the sink itself."""
    kind: str
    """One of: node_silent, camera_failed, budget_low, outbox_drops, duplicate_key, clock_jumped, rule_matched."""
    detail: str
    node_id: int | None
    camera: str | None = None
    """Null unless the alert is about one camera."""
    rule: str | None = None
    """The name of the rule that matched, unless it has been removed."""
    rule_id: int | None = None
    event: Event | None = None
    """The sighting that the rule matched, after any correction."""
    acknowledged_at: dt.datetime | None = None
    acknowledged_by: str | None = None


class AlertDetails(Model):
    id: int
    at: dt.datetime
    node: str | None
    """Null if the alert is about the sink itself."""
    kind: str
    """One of: node_silent, camera_failed, budget_low, outbox_drops, duplicate_key, clock_jumped, rule_matched."""
    detail: str
    node_id: int | None
    camera: str | None = None
    """Null unless the alert is about one camera."""
    rule: str | None = None
    """The name of the rule that matched, unless it has been removed."""
    rule_id: int | None = None
    event: Event | None = None
    """The sighting that the rule matched, after any correction."""
    acknowledged_at: dt.datetime | None = None
    acknowledged_by: str | None = None
    deliveries: list[Delivery]
    """The messages that rules have sent or queued for it."""


class AlertRange(Model):
    last_id: int
    """The newest alert that the operator has seen."""


class AlertWebhookBody(Model):
    timestamp: dt.datetime
    """When it happened, which is not when it is sent."""
    text: str
    """One sentence. It is the whole body of a webhook whose format is `text`."""
    type: str
    """`rule` if a rule names this webhook as a destination. One of: alert, rule."""
    data: Alert


class AttendanceDay(Model):
    date: dt.date
    person: str
    person_id: int
    external_id: str | None
    first_in: dt.datetime | None
    """Null if the day's first entry was not seen."""
    last_out: dt.datetime | None
    """Null if the day's last stay has no exit."""
    hours: float | None
    """The sum of the complete stays. Null if there are none."""
    missing_entry: bool
    missing_exit: bool
    on_site: bool
    """The day's last stay is still in progress."""


class AttendanceReport(Model):
    items: list[AttendanceDay]
    since: dt.date
    until: dt.date
    time_zone: str
    has_directions: bool


class AuditEntry(Model):
    id: int
    at: dt.datetime
    actor: str
    action: str
    details: dict[str, Any]


class Broker(Model):
    url: str
    username: str | None = None
    password: str | None = None
    ca: str | None = None
    """PEM certificates to trust instead of the system's."""
    prefix: str = "facewire"
    """One for each site on a broker."""
    discovery_prefix: str = "homeassistant"
    """Empty for none."""


class CameraGroup(Model):
    faces: int
    named: int
    payload_bytes: int
    wire_bytes: int
    bits_per_face: float | None
    """Of payload."""
    wire_bytes_per_face: float | None
    with_truth: int
    """Faces whose truth is known; the accuracies count only these."""
    candidate_accuracy: float | None
    """Of enrolled people, the fraction whose best match was right."""
    person_accuracy: float | None
    """The fraction whose first answer, a name or unknown, was right."""
    strangers_named: int
    latency_ms: float | None
    """Mean, from capture to arrival, with any wait in the outbox."""
    node: str | None
    """Null where all nodes are counted together."""
    mode: str
    camera: str


class CameraHealth(Model):
    name: str
    state: str
    """ok, opening, missing or frozen"""
    picture: str
    """ok, dark, blurred or no_usable_face"""
    fps: float
    problem: str | None


class CameraSettings(Model):
    """Null means the node's setting."""

    max_fps: float | None = None
    region: tuple[float, float, float, float] | None = None
    tracking: dict[str, Any] | None = None
    direction: str | None = None
    """One of: in, out, none."""


class CodecInUse(Model):
    models: str
    bundle: str
    method: str | None = None
    """Null until a codec is fitted, where the models need one."""
    components: int | None = None
    step: float | None = None
    bits_per_face: float | None = None
    accuracy: float | None = None
    """Of the best match, cross-validated on the gallery."""
    download_bytes: int = 0
    """What each node fetches for this codec, beyond the models."""
    can_name: bool
    """False while the gallery is too small to tell strangers apart."""
    stale: bool
    """People have changed since a discriminant fit, and a refit is due."""
    problem: str | None
    """Why the last refit failed."""
    work: FitProgress | None
    """The progress of a fit that is under way."""


class CompreFaceFailure(Model):
    code: int
    message: str


class ConsoleToken(Model):
    id: int
    token: str
    """It is shown only this once."""
    logout_key: str
    """Revokes the token at `/logout`, and can do nothing else."""
    expires_in_s: int


class CorrectionCount(Model):
    corrected: int


class Delivery(Model):
    rule_id: int
    destination: str
    """A notification URL's scheme, `webhook` or `mqtt`."""
    thumbnail: bool
    state: str
    """One of: pending, delivered, dropped."""
    attempts: int
    problem: str | None
    """Why the last attempt failed."""


class DirectoryOwner(Model):
    name: str | None
    """With a `problem`, only a suggestion for the operator to confirm."""
    problem: str | None


class EnrolmentResult(Model):
    """The outcome for one photo or sighting."""

    file: str
    person: str
    status: str
    """One of: enrolled, duplicate, refused."""
    reason: str | None = None
    code: str | None = None
    """Of a refusal. `identity_mismatch` can be overridden with `force`."""
    photo_id: int | None = None
    """Null if it was refused."""
    looks_like: str | None = None
    """Somebody else in the gallery whom this photo resembles."""


class ErrorResponse(Model):
    detail: str
    """The cause, for a person. Its wording may change."""
    code: str
    """The kind of error, for a program. It is stable across releases."""


class Event(Model):
    id: int
    node: str
    frame: int
    """Its position in the camera's source, from 0."""
    box: tuple[int, int, int, int]
    captured_at: dt.datetime
    received_at: dt.datetime
    time_estimated: bool
    """The node rebooted before it could learn the sink's time."""
    mode: str
    """One of: atc, cta, local."""
    status: str
    """One of: matched, no_face, undecodable, erased."""
    person: str | None
    """Who it is, after any correction. Null for a stranger or an unclear face."""
    candidate: str | None
    """The best match, however poor."""
    score: float | None
    ranked_by: str | None
    """One of: svm, templates, node."""
    payload_bytes: int
    wire_bytes: int
    """Its share of the TCP payload from the node, encryption included."""
    truth: str | None
    has_truth: bool
    """True with a null `truth` means that it was a stranger."""
    late: bool
    """Too old to act on: in the log, when it arrived; when pushed, as it is sent."""
    quality: float | None
    """Of the face, from 0 to 1. Null on older events."""
    low_quality: bool | None
    """The face was too poor to judge, so it may be anybody's."""
    threshold: float | None
    """The score that would have named the candidate."""
    person_id: int | None
    node_id: int
    corrected: bool
    """An operator has said who it is, so `person` is their answer."""
    first_person: str | None
    """`person` as it was logged. The accuracy figures count this one."""
    expired_person: str | None
    """Who it is, if they were past their expiry date. `person` is null."""
    expired_person_id: int | None
    camera: str
    """Its name, which is unique within the node."""
    stranger: int | None = None
    """The number that all visits of one unnamed person share."""


class EventDetails(Model):
    id: int
    node: str
    frame: int
    """Its position in the camera's source, from 0."""
    box: tuple[int, int, int, int]
    captured_at: dt.datetime
    received_at: dt.datetime
    time_estimated: bool
    """The node rebooted before it could learn the sink's time."""
    mode: str
    """One of: atc, cta, local."""
    status: str
    """One of: matched, no_face, undecodable, erased."""
    person: str | None
    """Who it is, after any correction. Null for a stranger or an unclear face."""
    candidate: str | None
    """The best match, however poor."""
    score: float | None
    ranked_by: str | None
    """One of: svm, templates, node."""
    payload_bytes: int
    wire_bytes: int
    """Its share of the TCP payload from the node, encryption included."""
    truth: str | None
    has_truth: bool
    """True with a null `truth` means that it was a stranger."""
    late: bool
    """Too old to act on: in the log, when it arrived; when pushed, as it is sent."""
    quality: float | None
    """Of the face, from 0 to 1. Null on older events."""
    low_quality: bool | None
    """The face was too poor to judge, so it may be anybody's."""
    threshold: float | None
    """The score that would have named the candidate."""
    person_id: int | None
    node_id: int
    corrected: bool
    """An operator has said who it is, so `person` is their answer."""
    first_person: str | None
    """`person` as it was logged. The accuracy figures count this one."""
    expired_person: str | None
    """Who it is, if they were past their expiry date. `person` is null."""
    expired_person_id: int | None
    camera: str
    """Its name, which is unique within the node."""
    stranger: int | None = None
    """The number that all visits of one unnamed person share."""
    candidate_id: int | None
    runner_up: RunnerUp | None
    """The best match but `candidate` in the current gallery. Null if the event stores no features."""


class Example(Model):
    image_id: str
    subject: str


class Examples(Model):
    faces: list[Example]
    page_number: int
    page_size: int
    total_pages: int
    total_elements: int


class Face(Model):
    box: tuple[int, int, int, int]
    person: str | None = None
    """Null for a stranger, and for somebody past their expiry date."""
    candidate: str | None = None
    """The best match, however poor."""
    score: float | None = None
    threshold: float | None = None
    """The score that would have named the candidate."""
    quality: float | None = None
    """From 0 to 1. Null for a crop that shows no face."""
    low_quality: bool | None = None
    """Whether the face is too poor to judge, and so is not named."""
    expired_person: str | None = None
    """Who it is, if they are past their expiry date."""


class FitProgress(Model):
    stage: str
    done: int
    total: int


class FitRequest(Model):
    method: str = "discriminant"
    """One of: pca, discriminant."""
    components: int | None = None
    """By default it follows from the gallery."""
    step: float | None = None
    """The quantiser's step."""


class Group(Model):
    faces: int
    named: int
    payload_bytes: int
    wire_bytes: int
    bits_per_face: float | None
    """Of payload."""
    wire_bytes_per_face: float | None
    with_truth: int
    """Faces whose truth is known; the accuracies count only these."""
    candidate_accuracy: float | None
    """Of enrolled people, the fraction whose best match was right."""
    person_accuracy: float | None
    """The fraction whose first answer, a name or unknown, was right."""
    strangers_named: int
    latency_ms: float | None
    """Mean, from capture to arrival, with any wait in the outbox."""
    node: str | None
    """Null where all nodes are counted together."""
    mode: str


class HTTPValidationError(Model):
    detail: list[ValidationError] | None = None


class Health(Model):
    """From the node's last heartbeat."""

    phase: str
    """online, asleep or stopped"""
    mode: str
    """The mode in use, which a budget can change."""
    jpeg_quality: int | None
    bundle: str
    """The start of the id of the bundle in use."""
    camera: str
    """The worst `state` of its cameras."""
    picture: str
    """The worst `picture` of its cameras."""
    fps: float
    backlog: int
    """Sightings waiting in the outbox."""
    skipped: dict[str, int]
    """Faces skipped since the sensor started, by reason."""
    cpu_s: dict[str, float]
    """CPU time since the sensor started, by stage."""
    temperature_c: int | None
    budget_used_bytes: int
    """This period, both directions, with estimated IP overhead."""
    budget_spent: bool
    heartbeat_s: int
    delay_s: int
    """How long sightings may wait to be sent together, to save the budget."""
    problem: str | None
    cameras: list[CameraHealth] = Field(default=[])
    link: str = "zeromq"
    """One of: zeromq, udp, lorawan."""
    radio: RadioHealth | None = None
    """Null unless `link` is lorawan."""


class Identified(Model):
    file: str
    faces: list[Face]


class ImportBatch(Model):
    rows: list[int] = Field(default=[])
    photos: list[str] = Field(default=[])


class ImportPlan(Model):
    columns: dict[str, list[str]]
    """The headings that are read, by field."""
    ignored_columns: list[str]
    batches: list[ImportBatch]


class ImportedRow(Model):
    row: int
    name: str
    status: str
    """One of: added, updated, unchanged, refused."""
    reason: str | None
    """Why the row was refused. Nothing of such a row is stored."""
    external_id: str | None
    groups: list[str]
    expires_on: dt.date | None
    photos: list[EnrolmentResult]


class Layout(Model):
    root: str
    """The name of the directory that was chosen. Empty if there is no single one."""
    photo_counts: dict[str, int]
    """By each directory's path below the root, such as `Ana/2019`. The root's own path is empty."""
    file_names: list[str] = Field(default=[])
    """The photos of a root that has no subdirectories."""


class Link(Model):
    """TCP or datagram payload since the node was added, in any time range: with handshakes, heartbeats and bundles."""

    node: str
    bytes_up: int
    bytes_down: int
    link: str
    """zeromq, udp or lorawan: the one that the node last used."""
    radio: RadioHealth | None


class LoginCode(Model):
    code: str
    """Opening `/#login=CODE` logs a browser in. It works once."""
    expires_in_s: int


class Merge(Model):
    into: int
    """The id of the person who remains."""
    force: bool = False
    """Accept faces that do not appear to be one person's. All of them are then given the name."""


class Mqtt(Model):
    url: str | None = None
    """Null when MQTT is off."""
    username: str | None = None
    prefix: str | None = None
    discovery_prefix: str | None = None
    connected: bool = False
    problem: str | None = None


class NamedStranger(Model):
    name: str
    force: bool = False
    """Accept faces that do not appear to be one person's. All of them are then given the name."""
    event_ids: list[int]


class NewNode(Model):
    name: str
    mode: str = "atc"
    """Goes into the node's config. Only `cta` lets it send pixels. `local` is also the default for `settings.mode`,
    which grants the node every name and template. One of: atc, cta, local.
    """
    public_key: str | None = None
    """Of a key made on the node."""
    thumbnails: bool = False
    """Goes into the config: keep a picture of each face, to send on request."""
    settings: NodeSettings | None = None


class NewToken(Model):
    name: str
    role: str = "read"
    """One of: admin, read."""


class NewWebhook(Model):
    url: str
    kinds: list[str] = Field(default=["known", "unknown", "unclear", "expired", "alert"])
    """What it receives besides rules' messages."""
    format: str = "json"
    """`text` posts only the sentence. One of: json, text."""
    name: str


class NodeSettings(Model):
    """Null means the default."""

    mode: str | None = None
    """By default the node's config selects atc or cta. Only this setting grants local mode. One of: atc, cta, local."""
    jpeg_quality: int | None = None
    """By default 30."""
    step: float | None = None
    """The quantiser's step. It is cleared when the codec changes kind."""
    max_fps: float | None = None
    region: tuple[float, float, float, float] | None = None
    """x1, y1, x2, y2 as fractions of the frame."""
    budget: str | None = None
    reset_day: int | None = None
    """When a monthly budget starts again; by default 1."""
    wakes_every_s: int | None = None
    """A sleeping node is silent after two of these."""
    tracking: dict[str, Any] | None = None
    """Keys of the node's [tracking] table, for all its cameras."""
    direction: str | None = None
    """Whether the people it sees are entering or leaving the site. It applies to past events too. One of: in, out,
    none.
    """
    cameras: dict[str, CameraSettings | None] | None = None
    """By camera name. They override the node's settings."""


class NodeSummary(Model):
    id: int
    name: str
    public_key: str
    state: str
    """One of: new, online, asleep, stopped, silent, revoked."""
    last_seen: dt.datetime | None
    reported_at: dt.datetime | None
    """When `health` was reported."""
    next_report_due: dt.datetime | None
    """At the latest. Null if no report is expected."""
    settings: NodeSettings
    budget_bytes: int | None
    budget_warning: str | None
    """Set if the budget cannot pay for the models that it still needs."""
    initial_mode: str | None
    """The mode written into its config when it was added, if recorded."""
    removed: bool
    allows_pixels: bool | None
    allows_thumbnails: bool | None
    """Its own config lets it keep a picture of each face."""
    local_mode_refused: bool
    """Its config asks for local mode, which has not been granted."""
    duplicate_key: bool
    """Several sensors have used its key. Only a new key clears this."""
    erasure_pending: bool
    """The node may still hold data of somebody who has been erased."""
    bytes_up: int
    bytes_down: int
    dropped: int
    """Sightings that the node had to discard."""
    refused: int
    health: Health | None


class Person(Model):
    id: int
    name: str
    photos: int
    created_at: dt.datetime
    external_id: str | None
    """Their id in another system, such as a staff number. Unique."""
    groups: list[str]
    expires_on: dt.date | None
    """The last day on which they are named, in the site's time zone."""
    expired: bool


class PersonChanges(Model):
    """Fields left out stay as they are. Null clears any but the name."""

    name: str | None = None
    external_id: str | None = None
    groups: list[str] | None = None
    expires_on: dt.date | None = None


class PersonPresence(Model):
    person: str
    person_id: int
    expired: bool
    """Their record is past its expiry date now."""
    on_site: bool
    since: dt.datetime | None
    """When they entered. Null unless they are on site."""
    missing_exit: bool
    """They entered over 26 hours ago, and no exit has been seen."""
    last_seen: dt.datetime
    node: str
    """With `camera`, where they were last seen, whatever its direction."""
    node_id: int
    camera: str


class Photo(Model):
    id: int
    file_name: str | None
    """Null for a sighting, and if the name was not recorded."""
    quality: float | None
    """Of the face, from 0 to 1."""
    has_image: bool
    """False for a face that was enrolled from a sighting."""
    event_id: int | None
    """That sighting."""


class PresenceReport(Model):
    items: list[PersonPresence]
    time_zone: str
    has_directions: bool
    """False if no node or camera is `in` or `out`."""


class RadioHealth(Model):
    spreading_factor: int
    airtime_s: float
    """Of uplinks, in the last 24 hours."""
    downlinks: int
    """Requested in the last 24 hours."""


class Rule(Model):
    enabled: bool = True
    everybody: bool = False
    """Any face. Implied if a new rule selects nothing else."""
    groups: list[str] = Field(default=[])
    expired: bool = False
    """People who are past their expiry date."""
    strangers: bool = False
    min_visits: int = 1
    """A stranger matches from this visit on."""
    unclear: bool = False
    """Faces too poor to judge."""
    node_alerts: bool = False
    """Alerts about nodes, and about the sink if no node is given."""
    cameras: list[str] = Field(default=[])
    """Names, on any of the nodes. Empty for all."""
    between: str | None = None
    """In the site's time zone."""
    days: list[str] = Field(default=[])
    """The days on which `between` starts. Empty for all."""
    cooldown_s: int = 0
    """The least time between one person's alerts."""
    mqtt: bool = False
    """Publish to the site's broker."""
    thumbnail: bool = False
    """Send the face's picture after the text, to the `notify` URLs."""
    id: int
    name: str
    people: list[str]
    nodes: list[str]
    notify: list[str]
    """The scheme of each URL. The rest is never returned."""
    webhooks: list[str]
    delivered: int
    pending: int
    dropped: int
    """Messages that failed at every attempt."""
    problems: list[str]
    """Why the rule may not match, and why its latest messages failed."""


class RuleFields(Model):
    """In a change, the fields that are left out stay as they are."""

    enabled: bool = True
    everybody: bool = False
    """Any face. Implied if a new rule selects nothing else."""
    groups: list[str] = Field(default=[])
    expired: bool = False
    """People who are past their expiry date."""
    strangers: bool = False
    min_visits: int = 1
    """A stranger matches from this visit on."""
    unclear: bool = False
    """Faces too poor to judge."""
    node_alerts: bool = False
    """Alerts about nodes, and about the sink if no node is given."""
    cameras: list[str] = Field(default=[])
    """Names, on any of the nodes. Empty for all."""
    between: str | None = None
    """In the site's time zone."""
    days: list[str] = Field(default=[])
    """The days on which `between` starts. Empty for all."""
    cooldown_s: int = 0
    """The least time between one person's alerts."""
    mqtt: bool = False
    """Publish to the site's broker."""
    thumbnail: bool = False
    """Send the face's picture after the text, to the `notify` URLs."""
    name: str = ""
    people: list[str] = Field(default=[])
    """Names. The rule follows renames and merges."""
    nodes: list[str] = Field(default=[])
    """Names. Empty for all."""
    notify: list[int | str] = Field(default=[])
    """Apprise URLs. In a change, an index keeps the URL at that index."""
    webhooks: list[str] = Field(default=[])
    """Names."""


class RunnerUp(Model):
    person: str
    person_id: int
    score: float


class Savings(Model):
    """Payload against payload. The link's own overhead is in `GET /stats`."""

    faces: int
    """Sent as features, in `atc` and `local` mode."""
    payload_bytes: int
    jpeg_source: str | None
    """The JPEGs that this site's nodes sent, or failing those, enrolled faces at the default quality. One of: cta,
    gallery.
    """
    jpeg_samples: int
    jpeg_bytes_per_face: float | None
    saved_bytes: int | None


class SearchHit(Model):
    id: int
    node: str
    frame: int
    """Its position in the camera's source, from 0."""
    box: tuple[int, int, int, int]
    captured_at: dt.datetime
    received_at: dt.datetime
    time_estimated: bool
    """The node rebooted before it could learn the sink's time."""
    mode: str
    """One of: atc, cta, local."""
    status: str
    """One of: matched, no_face, undecodable, erased."""
    person: str | None
    """Who it is, after any correction. Null for a stranger or an unclear face."""
    candidate: str | None
    """The best match, however poor."""
    score: float | None
    ranked_by: str | None
    """One of: svm, templates, node."""
    payload_bytes: int
    wire_bytes: int
    """Its share of the TCP payload from the node, encryption included."""
    truth: str | None
    has_truth: bool
    """True with a null `truth` means that it was a stranger."""
    late: bool
    """Too old to act on: in the log, when it arrived; when pushed, as it is sent."""
    quality: float | None
    """Of the face, from 0 to 1. Null on older events."""
    low_quality: bool | None
    """The face was too poor to judge, so it may be anybody's."""
    threshold: float | None
    """The score that would have named the candidate."""
    person_id: int | None
    node_id: int
    corrected: bool
    """An operator has said who it is, so `person` is their answer."""
    first_person: str | None
    """`person` as it was logged. The accuracy figures count this one."""
    expired_person: str | None
    """Who it is, if they were past their expiry date. `person` is null."""
    expired_person_id: int | None
    camera: str
    """Its name, which is unique within the node."""
    stranger: int | None = None
    """The number that all visits of one unnamed person share."""
    similarity: float
    """The cosine between this face and the one that was searched for."""


class SearchHits(Model):
    items: list[SearchHit]
    """Best first."""
    truncated: bool
    """There are more hits than `limit`."""
    false_hit_rate: float
    """The fraction of other people's events that may be among the hits."""
    limitation: str | None
    """Which events cannot be searched, and why."""


class Series(Model):
    since: dt.datetime
    """Rounded down to a minute, or to an hour if the step is whole hours."""
    step_s: int
    steps: int
    points: list[SeriesPoint]
    """One for each step and mode that has any faces."""


class SeriesPoint(Model):
    faces: int
    named: int
    payload_bytes: int
    wire_bytes: int
    bits_per_face: float | None
    """Of payload."""
    wire_bytes_per_face: float | None
    with_truth: int
    """Faces whose truth is known; the accuracies count only these."""
    candidate_accuracy: float | None
    """Of enrolled people, the fraction whose best match was right."""
    person_accuracy: float | None
    """The fraction whose first answer, a name or unknown, was right."""
    strangers_named: int
    latency_ms: float | None
    """Mean, from capture to arrival, with any wait in the outbox."""
    start: dt.datetime
    mode: str


class SightingEnrolment(Model):
    name: str
    force: bool = False
    """Accept faces that do not appear to be one person's. All of them are then given the name."""


class SightingWebhookBody(Model):
    timestamp: dt.datetime
    """When it happened, which is not when it is sent."""
    text: str
    """One sentence. It is the whole body of a webhook whose format is `text`."""
    type: str
    data: Event


class SiteSettings(Model):
    stranger_rate: float = 0.001
    """The share of strangers that may be named."""
    keep_events_days: float = 90
    """Events are deleted this long after arriving."""
    keep_pictures_days: float = 7
    """Events' pictures are deleted this long after the event arrives. With 0, the sink keeps no CTA picture, and a
    fetched thumbnail for only 10 minutes.
    """
    time_zone: str | None = None
    """An IANA name, in which dates and times of day are read. Until it is set, the sink's own."""


class Stats(Model):
    faces: int
    named: int
    payload_bytes: int
    wire_bytes: int
    bits_per_face: float | None
    """Of payload."""
    wire_bytes_per_face: float | None
    with_truth: int
    """Faces whose truth is known; the accuracies count only these."""
    candidate_accuracy: float | None
    """Of enrolled people, the fraction whose best match was right."""
    person_accuracy: float | None
    """The fraction whose first answer, a name or unknown, was right."""
    strangers_named: int
    latency_ms: float | None
    """Mean, from capture to arrival, with any wait in the outbox."""
    by_mode: list[Group]
    by_node: list[Group]
    by_camera: list[CameraGroup]
    links: list[Link]
    refused: dict[str, int]
    """Connections, messages and payloads refused since the site began."""


class Stranger(Model):
    id: int
    """The stranger's number, which is the id of their first event."""
    event_ids: list[int]
    """Newest first, up to 2000."""
    visit_count: int
    first_seen: dt.datetime
    recent: list[Visit]
    """The last few sightings, newest first."""
    nodes: dict[str, int]
    """How many sightings each node made."""
    likeness: float
    """The mean cosine between two of the newest sightings."""
    looks_like: str | None
    """Somebody enrolled whom the sightings match when taken together."""


class Strangers(Model):
    items: list[Stranger]
    """The most often seen first."""
    window: int
    """Those seen among this many of the newest unnamed events are listed."""
    limitation: str | None
    """Why new sightings may not be grouped."""


class Subject(Model):
    subject: str


class ThumbnailStatus(Model):
    state: str
    """One of: stored, on_node, queued, unavailable."""
    detail: str
    """The reason for the state, for a person."""


class Token(Model):
    id: int
    name: str
    role: str
    """One of: admin, read."""
    created_at: dt.datetime
    expires_at: dt.datetime | None
    """Only a console login expires."""


class Trial(Model):
    days: int
    sightings: int
    """How many sightings the rule would have matched, after its cooldown."""
    node_alerts: int
    latest: list[Event]
    """The last 20 of those sightings, newest first."""
    problems: list[str]


class TrialWebhookBody(Model):
    timestamp: dt.datetime
    """When it happened, which is not when it is sent."""
    text: str
    """One sentence. It is the whole body of a webhook whose format is `text`."""
    type: str
    data: dict[str, Any]
    """Empty."""


class Truth(Model):
    person: str | None
    """Null for a stranger."""


class ValidationError(Model):
    loc: list[str | int]
    msg: str
    type: str
    input: Any | None = None
    ctx: dict[str, Any] | None = None


class Visit(Model):
    node: str
    captured_at: dt.datetime


class Webhook(Model):
    id: int
    name: str
    origin: str
    """The URL without its path, which may be a secret."""
    kinds: list[str]
    format: str
    delivered: int
    dropped: int
    """Refused five times, or undelivered after a day."""
    behind: int
    """Events and alerts that it has yet to consider."""
    problem: str | None
    """Why the last request failed."""
