"""A look is one face in one frame. It is aligned and embedded only on demand, and at most once."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from facewire_common.datatypes import Floats, Frame, Pixels
from facewire_common.vision.multiscale import resize
from facewire_common.vision.quality import LOW_QUALITY, Embedding, fuse_embeddings
from facewire_sensor.tracking.face import Face, FaceBox
from facewire_sensor.tracking.quality import FaceMeasures
from facewire_sensor.tracking.tracker import Track

_PATCH_FACE_HEIGHTS = 2.2
# A face taller than `_MAX_FACE_PX` is downscaled to `_STORED_FACE_PX`, about 1.5 times its height in an aligned crop.
_MAX_FACE_PX, _STORED_FACE_PX = 170, 140


class Look:
    def __init__(
        self,
        frame: Frame,
        track: Track,
        measures: FaceMeasures,
        align: Callable[[Pixels, Floats], Pixels],
        embed: Callable[[Pixels, Face], Embedding],
    ) -> None:
        self.frame_index, self.captured_at_ns = frame.index, frame.captured_at_ns
        self.face = face = track.face
        self.box = face.box.clip_to(frame.pixels_bgr.shape)
        self.at_s, self.thumbnail = track.seen_at_s, track.thumbnail
        self.utility, self.defect = measures.utility, measures.defect
        self._align, self._embed = align, embed
        side = _PATCH_FACE_HEIGHTS * face.box.height
        left, top, right, bottom = FaceBox(face.box.centre, side, side).clip_to(frame.pixels_bgr.shape)
        patch = frame.pixels_bgr[top:bottom, left:right]
        self._patch = (
            resize(patch, _STORED_FACE_PX / face.box.height) if face.box.height > _MAX_FACE_PX else patch.copy()
        )
        scale_xy = np.divide(self._patch.shape[1::-1], patch.shape[1::-1], dtype=np.float32)
        self._landmarks_xy = (face.landmarks_xy - np.array([left - 0.5, top - 0.5], np.float32)) * scale_xy - 0.5

    @cached_property
    def crop(self) -> Pixels:
        crop = self._align(self._patch, self._landmarks_xy)
        del self._patch
        return crop

    @cached_property
    def embedding(self) -> Embedding:
        return self._embed(self.crop, self.face)

    @property
    def is_embedded(self) -> bool:
        return "embedding" in vars(self)


def fuse_looks(looks: list[Look]) -> Embedding:
    fused = fuse_embeddings([look.embedding for look in looks])
    qualities = sorted(look.embedding.quality for look in looks)
    # One outlying estimate must not make a masked face clear.
    return fused._replace(quality=qualities[-2]) if len(looks) > 2 and qualities[-2] < LOW_QUALITY else fused
