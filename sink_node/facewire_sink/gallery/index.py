"""The enrolled faces in memory: one recogniser per extractor, and the classifiers that match against them."""

from collections.abc import Collection
from typing import NamedTuple

from facewire_common.codec import Codec
from facewire_common.datatypes import ExtractorProfile, Floats
from facewire_common.recognition.classifier import Classifier, Matches
from facewire_sink.recognition import Recogniser
from facewire_sink.store import changes, people
from facewire_sink.store.database import Connection, Database


class FeatureMatcher(NamedTuple):
    """Matches features that the sink extracted itself, and that were therefore never quantised."""

    classifier: Classifier
    codec: Codec | None
    """The codec in whose space the classifier works, or None for raw features."""

    def project_features(self, features: Floats) -> Floats:
        return features if self.codec is None else self.codec.project(features)

    def match(self, features: Floats, qualities: Floats | None = None) -> Matches:
        return self.classifier.match(self.project_features(features), qualities)


def _select_matching_codec(active_codec: Codec | None) -> Codec | None:
    """Use the pretrained projection until a codec is fitted. A gallery large enough to fit one matches better raw."""
    is_pretrained = active_codec is not None and not active_codec.is_invertible and not active_codec.fitted
    return active_codec if is_pretrained else None


class GalleryIndex:
    """`recogniser` serves the site's current models. Those of earlier models exist only while a bundle needs them."""

    def __init__(self, database: Database, profile: ExtractorProfile, stranger_rate: float) -> None:
        self._database, self.profile, self._stranger_rate = database, profile, stranger_rate
        self._matching_codec: Codec | None = None
        self._recognisers: dict[str, Recogniser] = {}
        self.recogniser = self.load_recogniser(profile)
        database.change_feed.subscribe(changes.FACES, self.reload_people, include_local_changes=False)

    def load_recogniser(self, profile: ExtractorProfile) -> Recogniser:
        """Return the recogniser of an extractor, reading its stored features the first time."""
        # The lock keeps an erasure from committing between the read and the registration, and so missing this copy.
        with self._database.state_lock:
            if (recogniser := self._recognisers.get(profile.extractor_id)) is None:
                recogniser = Recogniser(profile, self._stranger_rate)
                with self._database.read() as connection:
                    for faces in people.read_features(connection, profile.extractor_id):
                        recogniser.add(*faces)
                self._recognisers = self._recognisers | {profile.extractor_id: recogniser}
            return recogniser

    def retain_recognisers(self, extractor_ids: Collection[str]) -> None:
        """Close the recognisers of earlier models, except those of `extractor_ids`. Call under `state_lock`."""
        for extractor_id in self._recognisers.keys() - {self.profile.extractor_id, *extractor_ids}:
            self._recognisers[extractor_id].close()
            self._recognisers = {key: value for key, value in self._recognisers.items() if key != extractor_id}

    def reload_people(self, connection: Connection, person_ids: Collection[int]) -> None:
        """Replace these people's faces in every recogniser with what is stored. Call under `state_lock`."""
        for extractor_id, recogniser in self._recognisers.items():
            recogniser.replace(person_ids, list(people.read_features(connection, extractor_id, person_ids)))

    def remove_person(self, person_id: int) -> None:
        for recogniser in self._recognisers.values():
            recogniser.remove(person_id)

    def merge_people(self, source_id: int, target_id: int) -> None:
        for recogniser in self._recognisers.values():
            recogniser.merge(source_id, target_id)

    def prepare_feature_matcher(self, codec: Codec | None) -> None:
        """Build the classifier that `get_feature_matcher` needs once `codec` is active. Slow."""
        self.recogniser.prepare(_select_matching_codec(codec))

    def set_active_codec(self, codec: Codec | None) -> None:
        self._matching_codec = _select_matching_codec(codec)

    def release_raw_features(self) -> None:
        """Free the raw-feature classifier if `get_feature_matcher` does not use it."""
        if self._matching_codec is not None:
            self.recogniser.release(None)

    def get_feature_matcher(self) -> FeatureMatcher:
        codec = self._matching_codec
        return FeatureMatcher(self.recogniser.classifier(codec, quantised=False), codec)

    def set_stranger_rate(self, stranger_rate: float) -> None:
        self._stranger_rate = stranger_rate
        for recogniser in self._recognisers.values():
            recogniser.set_stranger_rate(stranger_rate)
            recogniser.refresh()

    def close(self) -> None:
        for recogniser in self._recognisers.values():
            recogniser.close()
