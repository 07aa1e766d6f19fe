"""A node's energy per face, and the payload bytes per face that a budget allows."""

from dataclasses import dataclass
from typing import Self

from pydantic import Field, model_validator

from facewire_common.config import StrictModel, validate
from facewire_common.errors import ConfigError
from facewire_sink.nodes.settings import NodeSettings

_DAYS_BY_PERIOD = {"day": 1, "month": 31}


class Hardware(StrictModel):
    """A node's power and speed, from the command's options."""

    cpu_watts: float | None = Field(None, gt=0)
    radio_watts: float | None = Field(None, gt=0)
    radio_kbps: float | None = Field(None, gt=0)
    slowdown: float = Field(1, gt=0)
    """How many times slower than this machine it is."""
    overhead_bytes: int = Field(0, ge=0)
    """Sent with each face, beside its payload."""

    @model_validator(mode="after")
    def _check_power_options(self) -> Self:
        is_set = [value is not None for value in (self.cpu_watts, self.radio_watts, self.radio_kbps)]
        if any(is_set) and not all(is_set):
            raise ValueError("energy needs all three of --cpu-watts, --radio-watts and --radio-kbps")
        return self

    def compute_energy_mj(self, node_ms: float, bits: float) -> float | None:
        if self.cpu_watts is None or self.radio_watts is None or self.radio_kbps is None:
            return None
        radio_ms = (bits + 8 * self.overhead_bytes) / self.radio_kbps
        return self.cpu_watts * node_ms + self.radio_watts * radio_ms


@dataclass(frozen=True)
class Allowance:
    payload_bytes: float
    """For each face."""
    description: str


def parse_allowance(budget: str, faces_per_day: int | None, overhead_bytes: int) -> Allowance:
    """From bytes of payload a face, such as 40, or from a node's budget, such as 5MB/month. Raises ConfigError."""
    if budget.isascii() and budget.isdigit() and len(budget) < 10:
        return Allowance(int(budget), f"{int(budget):,} bytes a face")
    try:
        parsed = validate(NodeSettings, {"budget": budget}, "").parsed_budget
    except ConfigError:
        parsed = None
    if parsed is None:
        raise ConfigError(
            f"--budget is {budget!r}; give bytes a face, such as 40, or 10kB or more a period, such as 5MB/month"
        )
    if faces_per_day is None:
        raise ConfigError(f"a budget of {budget} needs --faces-per-day")
    payload_bytes = parsed.limit_bytes / (_DAYS_BY_PERIOD[parsed.period] * faces_per_day) - overhead_bytes
    description = (
        f"{budget} at {faces_per_day:,} faces a day, which leaves {max(payload_bytes, 0):,.0f} bytes of payload "
        "a face before heartbeats and downloads"
    )
    return Allowance(payload_bytes, description)
