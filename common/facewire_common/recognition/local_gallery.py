"""The classifier and the names that a node in local mode downloads."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgpack
from pydantic import TypeAdapter

from facewire_common.errors import MalformedBundleError
from facewire_common.recognition.classifier import Classifier


class _PackedFields(NamedTuple):
    classifier: bytes
    names: tuple[tuple[int, str], ...]
    expiry_times_ms: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class LocalGallery:
    classifier: Classifier
    names: dict[int, str]
    expiry_times_ms: dict[int, int] = field(default_factory=dict)
    """By person id, when they stop being valid. Only for a node with Capability.PERSON_EXPIRY."""

    def get_valid_name(self, person_id: int, now_ms: int | None) -> str | None:
        """None if the person has expired. With `now_ms` None, the time is unknown, so they may have."""
        expiry_ms = self.expiry_times_ms.get(person_id)
        is_valid = expiry_ms is None or (now_ms is not None and now_ms < expiry_ms)
        return self.names.get(person_id) if is_valid else None

    def pack(self, format_version: Literal[1, 2] = 2) -> bytes:
        """Use format 1 for a node without Capability.QUALITY_THRESHOLDS."""
        optional_fields = [sorted(self.expiry_times_ms.items())] if self.expiry_times_ms else []
        return msgpack.packb((self.classifier.pack(format_version), sorted(self.names.items()), *optional_fields))

    @classmethod
    def unpack(cls, data: bytes | memoryview) -> "LocalGallery":
        """Raises MalformedBundleError."""
        try:
            packed, names, expiry_times_ms = TypeAdapter(_PackedFields).validate_python(msgpack.unpackb(data))
        except ValueError:
            raise MalformedBundleError("the list of people is damaged") from None
        return cls(Classifier.unpack(packed), dict(names), dict(expiry_times_ms))
