"""Builds a bundle from models and a codec, and loads one from its manifest and blobs."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pydantic import ValidationError

from facewire_common.bundle.manifest import FORMAT_VERSION, MAX_MANIFEST_BYTES, CodecDescription, Manifest, Versioned
from facewire_common.config import format_validation_errors
from facewire_common.errors import ConfigError, MalformedBundleError
from facewire_common.vision.spec import EmbedderSpec, ModelSpec

if TYPE_CHECKING:
    from facewire_common.codec import Codec


@dataclass(frozen=True)
class Bundle:
    manifest: bytes = field(repr=False)
    models: ModelSpec = field(compare=False)
    codec: CodecDescription | None = field(compare=False)

    @classmethod
    def parse(cls, manifest: bytes) -> Bundle:
        """Raises MalformedBundleError."""
        if len(manifest) > MAX_MANIFEST_BYTES:
            raise MalformedBundleError(f"the bundle's manifest is over {MAX_MANIFEST_BYTES} bytes")
        manifest = bytes(manifest)
        try:
            version = Versioned.model_validate_json(manifest).format
            if version != FORMAT_VERSION:
                raise MalformedBundleError(
                    f"the bundle has format {version} and this release reads format {FORMAT_VERSION}; "
                    "run the same release of Facewire on the sink and its nodes"
                )
            parsed = Manifest.model_validate_json(manifest)
        except ValidationError as error:
            raise MalformedBundleError(
                f"the bundle's manifest is damaged: {format_validation_errors(error.errors())}"
            ) from None
        return cls(manifest, parsed.models, parsed.codec)

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(self.manifest).hexdigest()

    @property
    def blobs(self) -> tuple[str, ...]:
        """The SHA-256 of every blob that it names, once each."""
        return tuple(dict.fromkeys((*self.models.blobs, *(self.codec.blobs if self.codec else ()))))

    def list_node_blobs(self, quantised_embedder: bytes | None) -> list[str]:
        """The blobs that a node needs, given the digest in its plan that replaces the embedder's file."""
        extractor = self.models.extractor
        if quantised_embedder is None or not isinstance(extractor, EmbedderSpec):
            return list(self.blobs)
        return [quantised_embedder.hex() if digest == extractor.sha256 else digest for digest in self.blobs]

    def load_codec(self, read_blob: Callable[[str], bytes | memoryview]) -> Codec | None:
        """The projection stays in the buffer that `read_blob` gives. The caller verifies hashes.

        Raises MalformedBundleError if the parts disagree.
        """
        if self.codec is None:
            return None
        # Imported here so that reading a manifest does not load numba.
        from facewire_common.bundle.codec_blobs import unpack_codec

        blobs = {name: read_blob(name) for name in self.codec.blobs}
        try:
            return unpack_codec(self.codec, blobs, self.models.profile.dimensions)
        except ValueError as error:
            raise MalformedBundleError(f"the codec in bundle {self.id[:12]} is damaged: {error}") from None


def make_bundle(spec: ModelSpec, codec: Codec | None) -> tuple[Bundle, dict[str, bytes | memoryview]]:
    """A bundle and its codec's blobs by SHA-256. Raises ConfigError if the codec is for other models."""
    description = None
    blobs: dict[str, bytes | memoryview] = {}
    if codec is not None:
        from facewire_common.bundle.codec_blobs import pack_codec

        if codec.dimensions != spec.profile.dimensions:
            raise ConfigError(
                f"the codec takes {codec.dimensions} features and {spec.name} gives {spec.profile.dimensions}; "
                "fit the codec again"
            )
        description, blobs = pack_codec(codec)
    return Bundle.parse(Manifest(format=FORMAT_VERSION, models=spec, codec=description).canonical()), blobs
