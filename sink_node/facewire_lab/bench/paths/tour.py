"""Runs each scenario at both sizes, and tabulates the measurements."""

import tempfile
from pathlib import Path

from facewire_common.datatypes import Progress
from facewire_common.errors import ConfigError
from facewire_lab.bench.paths.inputs import Inputs
from facewire_lab.bench.paths.operations import OperationsScenario
from facewire_lab.bench.paths.recognition import RecognitionScenario
from facewire_lab.testing.harness import ProcessHarness

SCALE_FACTOR = 10
_SCENARIOS = {"recognition": RecognitionScenario, "operations": OperationsScenario}


def measure_paths(scenario: str, photos: Path, models: str, people: int, progress: Progress) -> list[dict[str, object]]:
    if scenario not in _SCENARIOS:
        raise ConfigError(f"the scenario is {scenario!r}; use {' or '.join(_SCENARIOS)}")
    inputs, rows = Inputs.read(photos, people * SCALE_FACTOR), list[dict[str, object]]()
    for size, count in (("usual", people), ("large", people * SCALE_FACTOR)):
        with (
            tempfile.TemporaryDirectory(dir=".") as temporary_directory,
            ProcessHarness(Path(temporary_directory).resolve()) as harness,
        ):
            for index, step in enumerate(_SCENARIOS[scenario](harness, inputs, models, count).iter_steps()):
                progress(f"{step.feature}, {size} size", index, len(rows) + (size == "usual"))
                measurement = step.measure()
                if size == "usual":
                    rows.append({"feature": step.feature, "interface": step.interface})
                rows[index] |= {size: f"{step.amount:,} {step.unit}", f"{size}_s": round(measurement.seconds, 3)}
                if size == "large":
                    rows[index] |= {"cores": round(measurement.cpu_s / measurement.seconds, 1)}
                    rows[index] |= {"command_mb": measurement.command_mb, "sink_mb": measurement.sink_mb}
    return rows
