"""The main loop for finite sources: processes every frame, then waits until the sink has every sighting."""

from facewire_common.errors import BudgetExceededError, LinkError
from facewire_sensor.supervisor import PLAN_TIMEOUT_S, Supervisor
from facewire_sensor.uplink.manager import UplinkState
from facewire_sensor.uplink.sender import describe_held_sightings

_IDLE_S = 0.5


def run_replay(supervisor: Supervisor, run_duration_s: float | None, *, keep_running: bool) -> None:
    """Raises a FacewireError that gives the cause if a source failed or any sighting was not delivered."""
    node, uplink, stop = supervisor.node, supervisor.uplink, supervisor.stop
    outbox = node.outbox

    def check_uplink() -> None:
        supervisor.wait_until(supervisor.can_queue_sightings)
        supervisor.require_encoder()

    def is_finished(state: UplinkState) -> bool:
        return outbox.is_drained or (node.budget.is_spent and state in (UplinkState.CONNECTED, UplinkState.SUSPENDED))

    supervisor.wait_for_encoder(PLAN_TIMEOUT_S)
    supervisor.run_cameras(run_duration_s, check_uplink)
    if stop.is_set():
        return
    uplink.flush()
    supervisor.wait_until(is_finished)
    if stop.is_set():
        return
    if outbox.backlog:
        raise BudgetExceededError(
            f"this node's budget is spent, so {outbox.backlog} sightings stay queued; they go when it "
            "resets, or after `facewire node set --budget`"
        )
    if keep_running:
        # A service keeps its replay position, or each restart would log the whole source again.
        while not stop.wait(_IDLE_S):
            supervisor.notify_systemd()
        return
    supervisor.raise_camera_failure()
    if outbox.held_count and uplink.sender.has_held:
        raise LinkError(describe_held_sightings(outbox.held_count))
    if all(worker.source.ended for worker in supervisor.workers):
        for worker in supervisor.workers:
            worker.clear_replay_position()
