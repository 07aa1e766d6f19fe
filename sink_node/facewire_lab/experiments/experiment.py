"""Any number of settings over every split, for one dataset and one set of models."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from statistics import fmean
from typing import Any

import numpy as np

from facewire_common.datatypes import Floats
from facewire_common.pretrained import load_pretrained_codec
from facewire_common.vision.models import Models
from facewire_lab.experiments.cache import Cache
from facewire_lab.experiments.dataset import Dataset
from facewire_lab.experiments.evaluator import Score, SplitEvaluator
from facewire_lab.experiments.networks import extract_all
from facewire_lab.experiments.settings import CodedImage, Features, Setting
from facewire_lab.experiments.splits import Protocol, Split
from facewire_lab.experiments.summary import summarise
from facewire_lab.experiments.timing import cpu_ms
from facewire_lab.experiments.trial import Trial
from facewire_lab.experiments.uncertainty import Tally
from facewire_sink.recognition import ExecutionContext, compute_gram_matrix


@dataclass(frozen=True)
class Result:
    setting: Setting
    scores: list[Score]
    """One for each split."""

    @property
    def identity(self) -> dict[str, Any]:
        """What was measured. A step or a number of components that the fit chose is the middle split's."""
        setting = self.setting
        if isinstance(setting, CodedImage):
            return {"method": setting.format + (", projected" if setting.projected else ""), **asdict(setting)}
        middle: dict[str, Any] = {
            name: sorted(score[name] for score in self.scores)[len(self.scores) // 2]
            for name in ("components", "step")
            if name in self.scores[0]
        }
        return {"method": setting.method or "floats", "step": None, **middle}

    def get_tally(self, metric: str) -> Tally:
        """`metric` is "accuracy" or "named"."""
        return Tally.from_splits(
            (score[f"{metric}_by_person"] for score in self.scores),
            (score["tested_by_person"] for score in self.scores),
        )

    def row(self) -> dict[str, Any]:
        """Means and standard deviations over the splits, and the confidence interval of each rate."""
        row = self.identity
        for name in ("bits", "accuracy"):
            row |= summarise(name, [score[name] for score in self.scores])
        if "named" in self.scores[0]:
            row |= summarise("named", [score["named"][0] for score in self.scores])
        for metric in ("accuracy", "named"):
            if metric in row:
                row[f"{metric}_low"], row[f"{metric}_high"] = self.get_tally(metric).compute_interval()
        for name, combine in (("estimate_bits", fmean), ("codec_bytes", max), ("coding_ms", min)):
            row[name] = combine(score[name] for score in self.scores) if name in self.scores[0] else None
        return row


@dataclass(frozen=True)
class Experiment:
    dataset: Dataset
    models: Models
    protocol: Protocol
    cache: Cache
    context: ExecutionContext
    naming: bool = False
    """Whether to run the stranger test too, beside finding the best match."""

    def measure(self, settings: Sequence[Setting]) -> dict[Setting, Result]:
        """Raises ConfigError or ConflictError for a setting that these photos cannot support."""
        splits = [self.protocol.split(self.dataset.labels, index) for index in range(self.protocol.splits)]
        scores = {
            setting: [self.cache.get(self._key(setting, index)) for index in range(len(splits))] for setting in settings
        }

        def keep(setting: Setting, index: int, score: Score) -> None:
            scores[setting][index] = score
            self.cache.put(self._key(setting, index), score)

        image_settings = [setting for setting in scores if isinstance(setting, CodedImage) and None in scores[setting]]
        coded = sorted(
            (setting for setting in scores if isinstance(setting, Features)),
            key=lambda setting: (setting.method or "", setting.components or 0),
        )
        evaluators: dict[bool, list[SplitEvaluator]] = {
            image_setting.projected: [] for image_setting in image_settings if image_setting.gallery == "photos"
        }
        trial_for = self._trials(self._extract, coded)
        for index, split in enumerate(splits):
            waiting = [setting for setting in coded if scores[setting][index] is None]
            if waiting or evaluators:
                trial = trial_for(split, self._within(f"Split {index + 1} of {len(splits)}"))
                for setting in waiting:
                    keep(setting, index, trial.score(setting))
                for projected, own in evaluators.items():
                    own.append(trial.get_jpeg_evaluator(projected))
                # Gigabytes, which must be gone before their successors are made.
                del trial
        del trial_for
        for number, image_setting in enumerate(image_settings, start=1):
            context = self._within(f"Image setting {number} of {len(image_settings)}")
            for index, score in enumerate(
                self._score_image(image_setting, splits, evaluators.get(image_setting.projected, ()), context)
            ):
                keep(image_setting, index, score)
        return {setting: Result(setting, own) for setting, own in scores.items()}

    def _trials(
        self, extract: Callable[[], Floats], settings: Sequence[Features]
    ) -> Callable[[Split, ExecutionContext], Trial]:
        """Every split shares the features and their inner products, which are computed if one needs them."""
        features = cache(extract)
        gram = cache(lambda: compute_gram_matrix(features(), self.context))
        return lambda split, context: Trial(
            self.models.spec, features(), self.dataset.labels, gram, split, settings, self.naming, context
        )

    def _key(self, setting: Setting, index: int) -> object:
        protocol = asdict(replace(self.protocol, splits=0))
        return [self.dataset.digest, asdict(self.models.profile), protocol, self.naming, asdict(setting), index]

    def _within(self, part: str) -> ExecutionContext:
        outer = self.context.progress
        return replace(self.context, progress=lambda stage, done, total: outer(f"{part}: {stage}", done, total))

    def _extract(self) -> Floats:
        return extract_all(self.models.extract, self.dataset.crops, self.models.profile.dimensions, self.context)

    def _score_image(
        self,
        image_setting: CodedImage,
        splits: Sequence[Split],
        evaluators: Iterable[SplitEvaluator],
        context: ExecutionContext,
    ) -> list[Score]:
        """Each photo that any split needs is encoded and extracted once."""
        models, labels = self.models, self.dataset.labels
        probed = np.unique(np.concatenate([split.probes for split in splits]))
        rows = np.arange(len(labels)) if image_setting.gallery == "jpeg" else probed
        crops = self.dataset.crops[rows]
        payloads = list(context.map("Encoding faces", image_setting.encode, list(crops)))
        bits = np.array([8 * len(payload) for payload in payloads])
        decoded = np.stack([image_setting.decode(payload, models.crop_size, models.is_grey) for payload in payloads])
        features = extract_all(models.extract, decoded, models.profile.dimensions, context)
        if image_setting.gallery == "jpeg":
            trial_for = self._trials(lambda: features, ())
            evaluators = (trial_for(split, context).get_jpeg_evaluator(image_setting.projected) for split in splits)
        probes = load_pretrained_codec().project(features) if image_setting.projected else features
        coding_ms = cpu_ms(partial(image_setting.encode, crops[0]))
        return [
            {
                **evaluator.score(probes[np.searchsorted(rows, split.probes)], labels[split.test], None),
                "bits": float(bits[np.searchsorted(rows, split.test)].mean()),
                "coding_ms": coding_ms,
            }
            for split, evaluator in zip(splits, evaluators, strict=True)
        ]
