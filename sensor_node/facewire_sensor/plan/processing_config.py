"""Loads a plan's blobs into the immutable models, encoders and local gallery that camera workers use."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facewire_common.bundle import Bundle
from facewire_common.protocol.messages import LocalMatch, Mode, Plan, get_bundle_tag
from facewire_common.recognition.local_gallery import LocalGallery
from facewire_common.vision.models import Models
from facewire_sensor.encoder import FaceEncoder
from facewire_sensor.storage.blob_cache import BlobCache

# For a node on a tight budget whose site has no codec. Below these qualities, faces are no longer recognised.
_FALLBACK_JPEG_QUALITIES = (30, 20, 15)


@dataclass(frozen=True, eq=False)
class ProcessingConfig:
    plan: Plan
    models: Models
    encoders: tuple[FaceEncoder, ...]
    """Most accurate first. Empty if the mode needs a codec and the site has none."""
    local_gallery: LocalGallery | None

    def identify_face(
        self, encoder: FaceEncoder, payload: bytes, quality: float | None
    ) -> tuple[LocalMatch | None, str | None]:
        """The match and the accepted name. It decodes `payload`, since thresholds allow for the codec's noise."""
        if self.local_gallery is None or encoder.codec is None or not payload:
            return None, None
        qualities = np.array([np.nan if quality is None else quality], np.float32)
        matches = self.local_gallery.classifier.match(encoder.codec.decode([payload])[0], qualities)
        match = LocalMatch(int(matches.candidate_ids[0]), float(matches.scores[0]), bool(matches.accepted[0]))
        return match, self.local_gallery.names.get(match.candidate_id) if match.accepted else None


def load_processing_config(
    plan: Plan, mode: Mode, blobs: BlobCache, previous: ProcessingConfig | None
) -> ProcessingConfig:
    """Reuses the models of `previous` if they are unchanged. Raises MalformedBundleError or ConfigError."""
    read_blob = cache(blobs.read)
    bundles = [Bundle.parse(bytes(read_blob(digest.hex()))) for digest in plan.bundles]
    spec = bundles[0].models
    if previous and (previous.models.spec, previous.plan.quantised_embedder) == (spec, plan.quantised_embedder):
        models = previous.models
    else:
        models = Models(spec, read_blob, read_blob(plan.quantised_embedder.hex()) if plan.quantised_embedder else None)
    encoders: list[FaceEncoder] = []
    if mode is not Mode.CTA or plan.budget is not None:
        feature_mode = Mode.ATC if mode is Mode.CTA else mode
        for bundle in bundles:
            if (codec := bundle.load_codec(read_blob)) is not None:
                # Compiles the range coder now, so that the first face is not delayed.
                codec.encode(np.zeros(codec.dimensions, np.float32))
                encoders.append(FaceEncoder(feature_mode, get_bundle_tag(bundle.id), codec.bytes_per_face, codec))
    if mode is Mode.CTA:
        fallbacks = [] if encoders else [quality for quality in _FALLBACK_JPEG_QUALITIES if quality < plan.jpeg_quality]
        encoders[:0] = [
            FaceEncoder(mode, get_bundle_tag(bundles[0].id), 500 + 25 * quality, jpeg_quality=quality)
            for quality in (plan.jpeg_quality, *fallbacks)
        ]
    gallery_digest = plan.local_gallery if mode is Mode.LOCAL else None
    local_gallery = LocalGallery.unpack(read_blob(gallery_digest.hex())) if gallery_digest else None
    return ProcessingConfig(plan, models, tuple(encoders), local_gallery)
