"""The inputs of every lab command: a photo directory, models and a protocol."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from joblib import cpu_count

from facewire_common.cli.output import print_stderr
from facewire_common.datatypes import Progress
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.models import Models
from facewire_common.vision.network import Description
from facewire_common.vision.registry import build_models, resolve_models
from facewire_common.vision.spec import ModelSpec, NetworkSpec
from facewire_lab.experiments.cache import Cache, code_digest
from facewire_lab.experiments.dataset import Dataset, Directory
from facewire_lab.experiments.experiment import Experiment
from facewire_lab.experiments.splits import Protocol
from facewire_lab.report import Row
from facewire_sink.recognition import ExecutionContext

# More threads than this gain little, since matrix products start threads of their own.
_MAX_THREADS = 8
_MAX_LISTED_PHOTOS = 10


@dataclass
class Study:
    directory: Directory
    models_argument: str
    """One value of `--models`."""
    protocol: Protocol
    output_directory: Path | None
    """For the report and the cache."""
    progress: Progress
    _datasets: dict[tuple[int, bool], Dataset] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.spec, self.blobs = resolve_models(self.models_argument)
        self.models = build_models(self.spec, self.blobs)
        self.has_embedding = get_default_codec(self.spec) is not None
        self.context = ExecutionContext(min(cpu_count(), _MAX_THREADS), self.progress)
        if not self.spec.has_detector and not self.directory.faces:
            print_stderr(
                f"Each photo is taken to be a face crop, since {self.spec.name} has no detector; builtin has one."
            )

    def with_network(self, network: Description) -> Models:
        """One of Bondi's networks behind this study's detector, if it has one."""
        extractor = NetworkSpec(kind="network", description=network)
        spec = ModelSpec(name=network.name, detector=self.spec.detector, extractor=extractor)
        return Models(spec, self.blobs.__getitem__)

    def load_dataset(self, models: Models) -> Dataset:
        """The crops that these models take. The first call lists the photos that were left out."""
        key = (models.crop_size, models.is_grey)
        if key not in self._datasets:
            dataset = self._datasets[key] = self.directory.load(models, self.context)
            if len(self._datasets) == 1:
                for path, reason in dataset.left_out[:_MAX_LISTED_PHOTOS]:
                    print_stderr(f"Left out {path}: {reason}")
                if len(dataset.left_out) > _MAX_LISTED_PHOTOS:
                    print_stderr(f"Left out {len(dataset.left_out) - _MAX_LISTED_PHOTOS:,} more photos.")
        return self._datasets[key]

    def open_cache(self) -> Cache:
        return Cache(self.output_directory and self.output_directory / "cache")

    def create_experiment(self, models: Models, *, naming: bool = False) -> Experiment:
        return Experiment(self.load_dataset(models), models, self.protocol, self.open_cache(), self.context, naming)

    def explain_missing_thresholds(self) -> str:
        """Return why the stranger test accepts no face with these models and photos."""
        profile = self.models.profile
        if profile.unit_length and len(profile.impostor_cosine) < 2:
            return (
                "These models have no impostor table, so the stranger test has no threshold. Measure one with "
                f"`facewire lab calibrate DIR --models {self.models_argument}`."
            )
        return "The stranger test accepted no face: the gallery has too few people or photos to set its thresholds."

    def get_facts(self) -> Row:
        """Return the parameters that reproduce the run. Call it after a dataset is loaded."""
        dataset = next(iter(self._datasets.values()))
        split = self.protocol.split(dataset.labels, 0)
        strangers = f", {len(split.strangers):,} of strangers" if len(split.strangers) else ""
        return {
            "folder": str(self.directory.root),
            "photos": f"{len(dataset.labels):,} of {dataset.people:,} people; {len(dataset.left_out):,} left out",
            "models": self.spec.name,
            "splits": self.protocol.splits,
            "first_split": f"{len(split.train):,} photos to train on, {len(split.test):,} to test{strangers}",
            "seed": self.protocol.seed,
            "machine": f"{platform.machine()}, {cpu_count()} cores",
            "release": f"Facewire {version('facewire')}, code {code_digest()[:12]}, photos {dataset.digest[:12]}",
        }


def merge_facts(studies: Sequence[Study]) -> Row:
    """Return the studies' facts. Values that differ are joined, in the order of `studies`."""
    merged = {}
    all_facts = [study.get_facts() for study in studies]
    for key in all_facts[0]:
        values = [facts[key] for facts in all_facts]
        merged[key] = values[0] if len(set(values)) == 1 else " | ".join(map(str, values))
    return merged
