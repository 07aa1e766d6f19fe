"""One split: every fit on its training photos, shared between the settings that need it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from facewire_common.bundle import make_bundle
from facewire_common.codec import Codec
from facewire_common.datatypes import Floats, Ids
from facewire_common.pretrained import get_default_codec
from facewire_common.vision.spec import ModelSpec
from facewire_lab.experiments.estimate import thesis_bits
from facewire_lab.experiments.evaluator import Score, SplitEvaluator
from facewire_lab.experiments.settings import Features
from facewire_lab.experiments.splits import Split
from facewire_lab.experiments.timing import cpu_ms
from facewire_sink.recognition import ExecutionContext, TrainingSet, fit_discriminant, fit_pca

FLOAT_BITS = 32


@dataclass(frozen=True, eq=False)
class _Space:
    """What the settings of one method and number of components share, whatever their step."""

    codec: Codec | None
    train: Floats
    probes: Floats
    evaluator: SplitEvaluator


class Trial:
    """`gram` gives the inner products of all the features. `settings` are those that will be asked for."""

    def __init__(
        self,
        spec: ModelSpec,
        features: Floats,
        labels: Ids,
        gram: Callable[[], Floats],
        split: Split,
        settings: Sequence[Features],
        naming: bool,
        context: ExecutionContext,
    ) -> None:
        self._spec, self._naming, self._context = spec, naming, context
        self._train, self._probes = features[split.train], features[split.probes]
        self._labels, self._truth = labels[split.train], labels[split.test]
        self._training = TrainingSet(
            self._train, self._labels, lambda _: gram()[np.ix_(split.train, split.train)], context
        )
        self._most_components = max((one.components or 0 for one in settings if one.method == "pca"), default=0)
        self._widest_pca: Codec | None = None
        self._raw_evaluator: SplitEvaluator | None = None
        self._last: tuple[object, _Space] | None = None

    def get_raw_evaluator(self) -> SplitEvaluator:
        """For features that no fitted codec has projected."""
        if self._raw_evaluator is None:
            self._raw_evaluator = SplitEvaluator.train(self._training, self._spec.profile, None, self._naming)
        return self._raw_evaluator

    def get_jpeg_evaluator(self, projected: bool) -> SplitEvaluator:
        return self._space(Features("embedding")).evaluator if projected else self.get_raw_evaluator()

    def score(self, setting: Features) -> Score:
        """Only the last space is kept, so group settings that share one. Raises ConfigError or ConflictError."""
        key = (setting.method, setting.components)
        if self._last is None or self._last[0] != key:
            self._last = None
            self._last = key, self._space(setting)
        space = self._last[1]
        components = space.probes.shape[1]
        if space.codec is None or not setting.coded:
            score = space.evaluator.score(space.probes, self._truth, space.codec)
            return {**score, "components": components, "bits": FLOAT_BITS * components}
        scaled = np.clip(float(f"{space.codec.step * setting.step_factor:.3g}"), *space.codec.step_range)
        codec = space.codec.with_step(setting.step or float(scaled))
        symbols = codec.quantise(space.probes)
        payloads = [codec.encode_symbols(face) for face in symbols]
        tested = len(self._truth)
        return {
            **space.evaluator.score(codec.decode(payloads)[0], self._truth, codec),
            "components": components,
            "step": codec.step,
            "bits": 8 * float(np.mean([len(payload) for payload in payloads[:tested]])),
            "estimate_bits": thesis_bits(codec.quantise(space.train), symbols[:tested]),
            "codec_bytes": len(make_bundle(self._spec, codec)[0].manifest) + codec.nbytes,
            "coding_ms": cpu_ms(partial(codec.encode, self._probes[0])),
        }

    def _space(self, setting: Features) -> _Space:
        if setting.method is None:
            return _Space(None, self._train, self._probes, self.get_raw_evaluator())
        if setting.method == "embedding":
            codec = get_default_codec(self._spec)
            assert codec is not None
            if codec.is_invertible:
                return _Space(codec, codec.project(self._train), codec.project(self._probes), self.get_raw_evaluator())
            train = codec.project(self._train)
        elif setting.method == "pca":
            codec = self._fit_pca(setting.components)
            train = self._training.principal_scores(codec.components)
        else:
            codec = fit_discriminant(self._training, setting.components).codec
            train = codec.project(self._train)
        training = TrainingSet(train, self._labels, context=self._context)
        evaluator = SplitEvaluator.train(training, self._spec.profile, codec, self._naming, self._training)
        return _Space(codec, train, codec.project(self._probes), evaluator)

    def _fit_pca(self, components: int | None) -> Codec:
        # A truncated codec loses its impostor table, which only open-set evaluation needs.
        if components is None or self._naming:
            return fit_pca(self._training, components).codec
        if self._widest_pca is None:
            self._widest_pca = fit_pca(self._training, self._most_components).codec
        return self._widest_pca.truncated(components)
