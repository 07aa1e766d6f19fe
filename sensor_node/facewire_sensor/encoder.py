"""Encodes a face as the payload of a sighting."""

from collections.abc import Sequence
from dataclasses import dataclass

from facewire_common.codec import Codec
from facewire_common.datatypes import Floats, Pixels
from facewire_common.protocol.messages import Mode
from facewire_common.vision.image_io.jpeg import MAX_CTA_LOOKS, encode_jpeg


@dataclass(frozen=True, eq=False)
class FaceEncoder:
    """One operating point: either a codec for features or a JPEG quality for crops."""

    mode: Mode
    bundle_tag: bytes
    expected_bytes: float
    codec: Codec | None = None
    jpeg_quality: int | None = None

    def encode(self, crop: Pixels | None, features: Floats | None, other_crops: Sequence[Pixels] = ()) -> bytes:
        """The payload, which is empty if there is no `crop`. `other_crops` are further looks of the same visit."""
        if crop is None:
            return b""
        if self.jpeg_quality is not None:
            crops = [crop, *other_crops][:MAX_CTA_LOOKS]
            return b"".join(encode_jpeg(each, self.jpeg_quality) for each in crops)
        assert self.codec is not None and features is not None
        return self.codec.encode(features)
