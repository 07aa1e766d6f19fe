"""Made-up people, for tests of recognition."""

import numpy as np

from facewire_common.datatypes import ExtractorProfile

# The exact tail of the cosine between two random directions in 128 dimensions.
EMBEDDING = ExtractorProfile("embedding", 128, True, ((1e-2, 0.205), (1e-3, 0.270), (1e-4, 0.322), (1e-5, 0.366)))
RAW = ExtractorProfile("raw", 600, False)


def l2_normalise(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)


class Crowd:
    """Person i has the id i. `camera` is the share of each face that everybody has in common."""

    def __init__(self, profile, people=6000, camera=0.0, noise=0.6):
        self._random = np.random.default_rng(7)
        self._profile, self._camera, self._noise = profile, camera, noise
        self._identities = l2_normalise(self._random.standard_normal((people + 1, profile.dimensions)))
        self._lighting = l2_normalise(self._random.standard_normal((4, profile.dimensions)))

    def photos(self, person_ids):
        faces = self._identities[person_ids]
        faces = l2_normalise(faces + self._noise * l2_normalise(self._random.standard_normal(faces.shape)))
        if self._profile.unit_length:
            return l2_normalise(np.sqrt(1 - self._camera) * faces + np.sqrt(self._camera) * self._identities[0])
        # As with Bondi's features, a large mean and a few directions of lighting outweigh who it is.
        return (0.2 + faces + self._random.standard_normal((len(faces), 4)) @ self._lighting).astype(np.float32)

    def gallery(self, people, photos_each):
        person_ids = np.repeat(np.arange(1, people + 1), photos_each)
        return person_ids, self.photos(person_ids)

    def strangers(self, count=4000):
        return self.photos(len(self._identities) - 1 - np.arange(count))


def through(codec, features):
    return features if codec is None else codec.dequantise(codec.quantise(codec.project(features)))


def named(classifier, vectors):
    matches = classifier.match(vectors)
    return matches.candidate_ids * matches.accepted
