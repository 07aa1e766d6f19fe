"""The dependencies that the uplink and the camera workers share."""

from dataclasses import dataclass, field

from facewire_common.transport.wakeup import WakeupSocket
from facewire_sensor.config import SensorConfig
from facewire_sensor.plan.manager import PlanManager
from facewire_sensor.storage.outbox import Outbox
from facewire_sensor.storage.state import generate_random_id
from facewire_sensor.storage.thumbnails import ThumbnailStore
from facewire_sensor.uplink.budget import BudgetTracker, TransmitPolicy
from facewire_sensor.uplink.clock_sync import ClockSynchroniser


@dataclass(frozen=True, eq=False)
class NodeContext:
    """Holds no state of its own. Each member says which threads may change it."""

    config: SensorConfig
    outbox: Outbox
    clock: ClockSynchroniser
    budget: BudgetTracker
    plans: PlanManager
    wakeup: WakeupSocket
    """Notify it to make the uplink look for work now."""
    thumbnails: ThumbnailStore | None = None
    """None unless the config allows thumbnails."""
    start_count: int | None = 0
    """For `Hello.start_count`."""
    run_id: int = field(default_factory=generate_random_id)

    def select_policy(self) -> TransmitPolicy:
        processing_config = self.plans.processing_config
        return self.budget.select_policy(processing_config.encoders if processing_config else ())
