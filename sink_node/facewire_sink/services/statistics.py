"""Rate, accuracy and latency: in total, over time, and against the cost of JPEGs."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from facewire_common.clock import to_datetime, unix_time_ms
from facewire_common.errors import InvalidArgumentError, InvalidImageError
from facewire_common.protocol.messages import Mode, RefusalReason
from facewire_common.vision.image_io.decode import decode_image
from facewire_common.vision.image_io.jpeg import encode_jpeg
from facewire_common.vision.models import Models
from facewire_common.vision.photos import align_subject
from facewire_sink.nodes.registry import Node, NodeRegistry
from facewire_sink.nodes.settings import DEFAULT_JPEG_QUALITY
from facewire_sink.nodes.telemetry import RadioHealth
from facewire_sink.store import rollups, samples
from facewire_sink.store.database import Database
from facewire_sink.store.rollups import Scope
from facewire_sink.store.schema import COUNTS

_SAMPLE_PHOTO_COUNT = 8
_DEFAULT_STEP_COUNT, _MAX_STEP_COUNT = 24, 1000


class Metrics(BaseModel):
    faces: int
    named: int
    payload_bytes: int
    wire_bytes: int
    bits_per_face: float | None = Field(description="Of payload.")
    wire_bytes_per_face: float | None
    with_truth: int = Field(description="Faces whose truth is known; the accuracies count only these.")
    candidate_accuracy: float | None = Field(description="Of enrolled people, the fraction whose best match was right.")
    person_accuracy: float | None = Field(description="The fraction whose first answer, a name or unknown, was right.")
    strangers_named: int
    latency_ms: float | None = Field(description="Mean, from capture to arrival, with any wait in the outbox.")


class Group(Metrics):
    node: str | None = Field(description="Null where all nodes are counted together.")
    mode: str


class CameraGroup(Group):
    camera: str


class Link(BaseModel):
    """TCP or datagram payload since the node was added, in any time range: with handshakes, heartbeats and bundles."""

    node: str
    bytes_up: int
    bytes_down: int
    link: str = Field(description="zeromq, udp or lorawan: the one that the node last used.")
    radio: RadioHealth | None

    @classmethod
    def from_node(cls, node: Node) -> "Link":
        report, health = node.report, node.report.health
        link, radio = (health.link, health.radio) if health else ("zeromq", None)
        return cls(node=node.name, bytes_up=report.bytes_up, bytes_down=report.bytes_down, link=link, radio=radio)


class Stats(Metrics):
    by_mode: list[Group]
    by_node: list[Group]
    by_camera: list[CameraGroup]
    links: list[Link]
    refused: dict[str, int] = Field(description="Connections, messages and payloads refused since the site began.")


class SeriesPoint(Metrics):
    start: datetime
    mode: str


class Series(BaseModel):
    since: datetime = Field(description="Rounded down to a minute, or to an hour if the step is whole hours.")
    step_s: int
    steps: int
    points: list[SeriesPoint] = Field(description="One for each step and mode that has any faces.")


class Savings(BaseModel):
    """Payload against payload. The link's own overhead is in `GET /stats`."""

    faces: int = Field(description="Sent as features, in `atc` and `local` mode.")
    payload_bytes: int
    jpeg_source: Literal["cta", "gallery"] | None = Field(
        description="The JPEGs that this site's nodes sent, or failing those, enrolled faces at the default quality."
    )
    jpeg_samples: int
    jpeg_bytes_per_face: float | None
    saved_bytes: int | None


def _compute_metrics(groups: Collection[dict[str, int]]) -> dict[str, Any]:
    """The fields of `Metrics`, from the rollup sums of some nodes and modes."""
    sums = {name: sum(group[name] for group in groups) for name in COUNTS}

    def divide(numerator: int, denominator_name: str) -> float | None:
        return round(numerator / sums[denominator_name], 4) if sums[denominator_name] else None

    return sums | {
        "bits_per_face": divide(8 * sums["payload_bytes"], "faces"),
        "wire_bytes_per_face": divide(sums["wire_bytes"], "faces"),
        "candidate_accuracy": divide(sums["candidate_right"], "enrolled_truth"),
        "person_accuracy": divide(sums["person_right"], "with_truth"),
        "latency_ms": divide(sums["latency_ms"], "faces"),
    }


class StatisticsService:
    def __init__(self, database: Database, node_registry: NodeRegistry, models: Models) -> None:
        self._database, self._node_registry, self._models = database, node_registry, models

    def compute_stats(self, scope: Scope) -> Stats:
        with self._database.read() as connection:
            camera_totals = rollups.sum_camera_totals(connection, scope)
        totals = rollups.merge_cameras(camera_totals)
        nodes, refusals = self._node_registry.by_id.copy(), self._node_registry.refusals
        by_mode = {mode: [sums for key, sums in totals.items() if key[1] == mode] for mode in Mode}
        return Stats(
            **_compute_metrics(totals.values()),
            by_mode=[
                Group(**_compute_metrics(groups), node=None, mode=mode.label)
                for mode, groups in by_mode.items()
                if groups
            ],
            by_node=[
                Group(**_compute_metrics([sums]), node=nodes[node_id].name, mode=Mode(mode).label)
                for (node_id, mode), sums in totals.items()
            ],
            by_camera=[
                CameraGroup(**_compute_metrics([sums]), node=nodes[node_id].name, mode=Mode(mode).label, camera=camera)
                for (node_id, mode, camera), sums in camera_totals.items()
            ],
            links=[
                Link.from_node(node)
                for node in nodes.values()
                if scope.node_id in (None, node.id) and not node.report.is_removed
            ],
            refused={
                reason.label: refusals[reason.label] for reason in RefusalReason if reason is not RefusalReason.STORAGE
            },
        )

    def compute_series(self, scope: Scope, step_s: int) -> Series:
        """`step_s` is whole minutes. Raises InvalidArgumentError if the range has too many steps."""
        step_ms, until_ms = step_s * 1000, min(scope.until_ms, unix_time_ms() + 1)
        since_ms = scope.since_ms or max(0, until_ms - (_DEFAULT_STEP_COUNT - 1) * step_ms)
        since_ms -= since_ms % (60_000 if step_s % 3600 else 3_600_000)
        step_count = max(0, -(-(until_ms - since_ms) // step_ms))
        if step_count > _MAX_STEP_COUNT:
            raise InvalidArgumentError(
                f"that is {step_count} steps, and the limit is {_MAX_STEP_COUNT}; raise step_s, or shorten the range"
            )
        scope = replace(scope, since_ms=since_ms, until_ms=since_ms + step_count * step_ms)
        with self._database.read() as connection:
            steps = rollups.sum_series(connection, scope, step_ms)
        points = [
            SeriesPoint(**_compute_metrics([sums]), start=to_datetime(start_ms), mode=Mode(mode).label)
            for (start_ms, mode), sums in steps.items()
        ]
        return Series(since=to_datetime(since_ms), step_s=step_s, steps=step_count, points=points)

    def compute_savings(self, scope: Scope) -> Savings:
        with self._database.read() as connection:
            coded = [sums for (_, mode), sums in rollups.sum_totals(connection, scope).items() if mode != Mode.CTA]
            jpegs = rollups.sum_totals(connection, Scope(mode=Mode.CTA.value)).values()
        faces, payload_bytes = (sum(sums[name] for sums in coded) for name in ("faces", "payload_bytes"))
        jpeg_count, jpeg_bytes = (sum(sums[name] for sums in jpegs) for name in ("faces", "payload_bytes"))
        if not (is_from_nodes := jpeg_bytes > 0):
            sizes = self._measure_gallery_jpegs()
            jpeg_count, jpeg_bytes = len(sizes), sum(sizes)
        return Savings(
            faces=faces,
            payload_bytes=payload_bytes,
            jpeg_source="cta" if is_from_nodes else "gallery" if jpeg_count else None,
            jpeg_samples=jpeg_count,
            jpeg_bytes_per_face=round(jpeg_bytes / jpeg_count, 1) if jpeg_count else None,
            saved_bytes=round(faces * jpeg_bytes / jpeg_count) - payload_bytes if jpeg_count else None,
        )

    def _measure_gallery_jpegs(self) -> list[int]:
        """The sizes in bytes of a few enrolled faces, cropped and compressed as a CTA node does by default."""
        with self._database.read() as connection:
            photos = samples.sample_one_photo_per_person(connection, _SAMPLE_PHOTO_COUNT)
        sizes = []
        for content, landmarks in photos:
            with suppress(InvalidImageError):
                if landmarks is None:
                    crop = align_subject(self._models, content, is_crop=True)
                else:
                    crop = self._models.align(decode_image(content).pixels_bgr, np.asarray(landmarks, np.float32))
                sizes.append(len(encode_jpeg(crop, DEFAULT_JPEG_QUALITY)))
        return sizes
