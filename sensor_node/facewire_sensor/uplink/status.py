"""Builds the node's Status message, and decides when to send one."""

from collections.abc import Sequence

from facewire_common.protocol import messages as m
from facewire_sensor.statistics import CameraStatistics, read_temperature_c
from facewire_sensor.uplink.context import NodeContext
from facewire_sensor.uplink.sender import describe_held_sightings
from facewire_sensor.uplink.thumbnails import get_confirmed_erasures

_CHECK_INTERVAL_S = 0.2
# A report of a change costs a token, and each heartbeat earns one. That bounds the cost of a flapping camera.
_MAX_REPORT_TOKENS = 10


def _truncate_problem(problem: str | None) -> str | None:
    return problem and problem.encode(errors="replace").decode()[: m.MAX_PROBLEM_LENGTH]


def _has_new_fault(camera: m.CameraStatus | m.Status, previous: m.CameraStatus | m.Status) -> bool:
    state, previous_state = (each.camera if isinstance(each, m.Status) else each.state for each in (camera, previous))
    return bool(camera.problem and not previous.problem) or state > previous_state == m.CameraState.OK


class StatusReporter:
    """Lives for one connection. Counts are summed over `cameras`, and states are the worst of theirs."""

    def __init__(self, node: NodeContext, cameras: Sequence[CameraStatistics]) -> None:
        self._node, self._cameras = node, cameras
        self._report_tokens = _MAX_REPORT_TOKENS
        self._checked_config = node.plans.processing_config
        self._checked_at_s = self._reported_at_s = 0.0
        self._mark_reported(self.build_status(m.NodePhase.ONLINE))

    def build_status(self, phase: m.NodePhase) -> m.Status:
        node, cameras = self._node, self._cameras
        outbox, processing_config = node.outbox, node.plans.processing_config
        encoders = processing_config.encoders if processing_config else ()
        policy = node.budget.select_policy(encoders)
        encoder = encoders[policy.encoder_index] if encoders else None
        held_problem = (
            outbox.held_count and not outbox.has_unreviewed_held and describe_held_sightings(outbox.held_count)
        )
        healths = [camera.get_health() for camera in cameras]
        statuses = tuple(
            m.CameraStatus(
                camera.index,
                camera.state,
                m.ImageQuality[health.picture.upper()],
                round(camera.fps * 100),
                _truncate_problem(camera.problem),
            )
            for camera, health in zip(cameras, healths, strict=True)
        )
        camera_problems = (
            f"{camera.name}: {each.problem}" if len(cameras) > 1 else each.problem
            for camera, each in zip(cameras, statuses, strict=True)
            if each.problem
        )
        problem = next(filter(None, (outbox.problem, node.plans.problem, *camera_problems, held_problem or None)), None)
        return m.Status(
            origin=m.Origin(node.run_id, encoder.bundle_tag if encoder else b""),
            phase=phase,
            mode=encoder.mode if encoder else node.config.default_mode,
            jpeg_quality=encoder.jpeg_quality if encoder else None,
            camera=max((each.state for each in statuses), default=m.CameraState.OK),
            picture=max((each.picture for each in statuses), default=m.ImageQuality.OK),
            frames_per_100_s=round(sum(camera.fps for camera in cameras) * 100),
            backlog=outbox.backlog,
            dropped=outbox.state.dropped_count,
            skipped=tuple(sum(health.skipped.get(reason, 0) for health in healths) for reason in m.SKIP_REASONS),
            cpu_ms=tuple(
                max(0, round(sum(health.cpu_s.get(stage, 0) for health in healths) * 1000)) for stage in m.STAGES
            ),
            temperature_c=read_temperature_c(),
            budget_used=node.budget.state.used_bytes,
            budget_spent=node.budget.is_spent,
            heartbeat_s=policy.heartbeat_s,
            delay_s=policy.delay_s,
            erasures=get_confirmed_erasures(node),
            problem=_truncate_problem(problem),
            cameras=statuses if any(each.camera_index for each in statuses) else (),
        )

    def pop_due_status(self) -> m.Status | None:
        """The status to send now, if a heartbeat is due or a change should be reported."""
        node, now_s = self._node, self._node.clock.monotonic_s()
        if now_s - self._checked_at_s < _CHECK_INTERVAL_S and node.plans.processing_config is self._checked_config:
            return None
        self._checked_at_s, self._checked_config = now_s, node.plans.processing_config
        if not node.budget.is_within_hard_limit(3 * node.budget.exchange_bytes):
            return None
        status, previous = self.build_status(m.NodePhase.ONLINE), self.last_status
        if now_s - self._reported_at_s >= min(previous.heartbeat_s, status.heartbeat_s):
            self._report_tokens = min(self._report_tokens + 1, _MAX_REPORT_TOKENS)
        elif not self._is_urgent(status):
            has_drained = previous.backlog and not status.backlog
            if not (self._report_tokens and (has_drained or self._get_change_key(status) != self._reported_key)):
                return None
            self._report_tokens -= 1
        self._mark_reported(status)
        return status

    def _is_urgent(self, status: m.Status) -> bool:
        """Whether `status` needs no token. The sink itself causes these changes, except the onset of a fault.

        Recovery does need a token, so a node without tokens can show a stale fault but never a stale "ok".
        """
        previous = self.last_status
        has_failed = _has_new_fault(status, previous) or any(map(_has_new_fault, status.cameras, previous.cameras))
        has_new_plan = (status.erasures, status.origin) != (previous.erasures, previous.origin)
        return has_failed or has_new_plan or self._node.budget.budget != self._reported_budget

    def _get_change_key(self, status: m.Status) -> tuple[object, ...]:
        """The parts of `status` whose change is worth a message."""
        live_cameras = [camera.has_fps for camera in self._cameras if camera.is_live]
        return (
            *(status.mode, status.jpeg_quality, status.problem, status.budget_spent),
            # Not `delay_s`: on a busy node it changes with each batch.
            *(status.heartbeat_s.bit_length(), status.dropped),
            live_cameras and (status.camera, status.picture, live_cameras),
            [(each.state, each.problem, live_cameras and each.picture) for each in status.cameras],
        )

    def _mark_reported(self, status: m.Status) -> None:
        self.last_status, self._reported_key = status, self._get_change_key(status)
        self._reported_budget = self._node.budget.budget
        self._reported_at_s = self._checked_at_s = self._node.clock.monotonic_s()
