"""The subset of a plan that is sent over a datagram link. Blobs are not sent, only a prefix of each one's digest."""

import hashlib
from typing import Annotated, NamedTuple

from pydantic import Field

from facewire_common.protocol import messages as m
from facewire_common.protocol.datagram.wire import SETTINGS_DIGEST_BYTES

PREFIX_BYTES = 4
Prefix = Annotated[bytes, Field(strict=True, min_length=PREFIX_BYTES, max_length=PREFIX_BYTES)]


class Settings(NamedTuple):
    """The fields are those of `Plan`."""

    bundle_prefix: Prefix
    erasures: m.UInt31 = 0
    mode: m.Mode | None = None
    gallery_prefix: Prefix | None = None
    max_fps: m.MaxFps | None = None
    region: m.Region | None = None
    budget: m.Budget | None = None
    cameras: tuple[m.CameraPlan, ...] = ()
    thumbnail_retention_s: m.Count = m.DEFAULT_THUMBNAIL_RETENTION_S

    @classmethod
    def from_plan(cls, plan: m.Plan) -> "Settings":
        return cls(
            bundle_prefix=plan.bundles[0][:PREFIX_BYTES],
            gallery_prefix=plan.local_gallery and plan.local_gallery[:PREFIX_BYTES],
            **{name: getattr(plan, name) for name in cls._fields if name in m.Plan._fields},
        )


def get_settings_digest(packed_settings: bytes) -> bytes:
    return hashlib.sha256(packed_settings).digest()[:SETTINGS_DIGEST_BYTES]
