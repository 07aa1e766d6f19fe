"""Time and peak memory of one action, in the command that does it and in the sink that serves it. Linux only."""

import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from facewire_common.errors import FacewireError
from facewire_lab.bench.memory import read_peak_mb
from facewire_lab.testing.harness import ProcessHarness

_POLL_S = 0.005
_RESET_PEAK = "5"


class Measurement(NamedTuple):
    seconds: float
    cpu_s: float
    """In the sink, the command and this process together."""
    command_mb: int | None
    """None where the action is a call from this process."""
    sink_mb: int


def _read_cpu_s(harness: ProcessHarness) -> float:
    """A sink that has ended counts among this process's children, so the sum never falls."""
    ticks = 0
    if hasattr(harness, "sink"):
        ticks = sum(map(int, Path(f"/proc/{harness.sink.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
    return sum(os.times()[:4]) + ticks / os.sysconf("SC_CLK_TCK")


def measure_call(harness: ProcessHarness, call: Callable[[], object]) -> Measurement:
    if hasattr(harness, "sink"):
        Path(f"/proc/{harness.sink.pid}/clear_refs").write_text(_RESET_PEAK)
    started, cpu_s = time.perf_counter(), _read_cpu_s(harness)
    call()
    return Measurement(
        time.perf_counter() - started, _read_cpu_s(harness) - cpu_s, None, read_peak_mb(harness.sink.pid)
    )


def measure_command(harness: ProcessHarness, *arguments: object) -> Measurement:
    """Raises FacewireError with what the command printed, if it fails."""
    peaks = [0]

    def run() -> None:
        (harness.directory / "command.log").unlink(missing_ok=True)
        process: subprocess.Popen[bytes] = harness.start("command", *arguments)
        while process.poll() is None:
            peaks.append(read_peak_mb(process.pid))
            time.sleep(_POLL_S)
        if process.returncode:
            raise FacewireError(f"`facewire {arguments[0]}` failed:\n{harness.log('command')[-2000:]}")

    return measure_call(harness, run)._replace(command_mb=max(peaks))
