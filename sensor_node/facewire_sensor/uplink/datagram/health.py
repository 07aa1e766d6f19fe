"""Builds the node's health reports, and decides which changes trigger one."""

from collections.abc import Iterator, Sequence

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram import messages as d
from facewire_common.transport.datagram import LinkLimits
from facewire_sensor.statistics import CameraStatistics
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.status import StatusReporter

# A report of a change costs a token, and each heartbeat earns one. That bounds the cost of a flapping camera.
_MAX_TOKENS = 5
_MAX_RADIO_PROBLEM_LENGTH = 100


class HealthReporter:
    def __init__(self, node: NodeContext, cameras: Sequence[CameraStatistics]) -> None:
        self._node, self._status_reporter = node, StatusReporter(node, cameras)
        self._has_live_camera = any(camera.is_live for camera in cameras)
        self._tokens = _MAX_TOKENS
        self._reported: d.Health | None = None

    def build_health(self, phase: m.NodePhase, limits: LinkLimits, waiting: int) -> d.Health:
        node, applied = self._node, self._node.plans.state.applied
        status = self._status_reporter.build_status(phase)
        status = status._replace(heartbeat_s=limits.heartbeat_s, delay_s=0, erasures=applied.erasures if applied else 0)
        if limits.radio is not None:
            problem = status.problem and status.problem[:_MAX_RADIO_PROBLEM_LENGTH]
            cameras = tuple(camera._replace(problem=None) for camera in status.cameras)
            status = status._replace(cpu_ms=(), problem=problem, cameras=cameras)
        capabilities = m.Capability.THUMBNAILS.value if node.thumbnails is not None else 0
        config, outbox_id = node.config, node.outbox.state.outbox_id
        hello = m.Hello(outbox_id, config.default_mode, config.allows_pixels, status, capabilities, node.start_count)
        return d.Health(hello, radio=limits.radio, waiting=int(waiting))

    def _get_change_key(self, health: d.Health) -> tuple[object, ...]:
        status = health.hello.status
        cameras = [(each.state, each.picture) for each in status.cameras] or (status.camera, status.picture)
        # Near the limit this flag flaps, and reporting that would spend the airtime. The next heartbeat carries it.
        waiting = health.waiting & ~d.Waiting.AIRTIME.value
        return (
            *(status.mode, status.problem, status.budget_spent, status.dropped > 0, waiting),
            self._has_live_camera and cameras,
        )

    def _is_urgent(self, health: d.Health) -> bool:
        """The sink causes these changes, or would raise a false alert without them, so they need no token."""
        if self._reported is None:
            return True
        status, previous = health.hello.status, self._reported.hello.status
        has_new_plan = (status.erasures, status.origin) != (previous.erasures, previous.origin)
        return has_new_plan or status.phase != previous.phase or status.heartbeat_s > 2 * previous.heartbeat_s

    def has_news(self, health: d.Health) -> bool:
        if self._reported is None or self._is_urgent(health):
            return True
        has_drained = health.radio is None and self._reported.hello.status.backlog and not health.hello.status.backlog
        has_changed = self._get_change_key(health) != self._get_change_key(self._reported)
        return self._tokens > 0 and bool(has_changed or has_drained)

    def mark_reported(self, health: d.Health) -> None:
        if not self._is_urgent(health):
            self._tokens = self._tokens - 1 if self.has_news(health) else min(self._tokens + 1, _MAX_TOKENS)
        self._reported = health


def iterate_smaller_reports(report: d.Report) -> Iterator[d.Report]:
    """`report`, which has health, and then versions of it with less and less detail."""
    assert report.health is not None
    health, hello = report.health, report.health.hello
    status = hello.status._replace(origin=m.Origin(0, b""))
    yield report._replace(health=health._replace(hello=hello._replace(status=status)))
    status = status._replace(skipped=(), cpu_ms=(), problem=None, cameras=())
    yield (report := report._replace(health=health._replace(hello=hello._replace(status=status))))
    yield report._replace(camera_names=None, query=report.query[:1])
