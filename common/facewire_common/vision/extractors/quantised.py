"""Makes the 8-bit form of a site's embedder, and caches it on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress

from platformdirs import user_cache_path

from facewire_common.runtime.files import write_private
from facewire_common.vision.download import SFACE
from facewire_common.vision.spec import EmbedderSpec, ModelSpec

REVISION = 1
"""Increase it whenever `quantise_embedder` would give other bytes, so that stored copies are made again."""
_DIGEST_BYTES = 32


def get_quantised_key(spec: ModelSpec) -> str | None:
    """Identifies the 8-bit form. None for every embedder but SFace, whose 8-bit accuracy has been measured."""
    if isinstance(spec.extractor, EmbedderSpec) and spec.extractor.sha256 == SFACE.sha256:
        return f"{spec.profile.extractor_id}-{REVISION}"
    return None


def make_quantised_embedder(spec: ModelSpec, read_blob: Callable[[str], bytes | memoryview]) -> bytes | None:
    """The blob for `Models`, or None if the embedder has no 8-bit form."""
    if (key := get_quantised_key(spec)) is None:
        return None
    cache_path = user_cache_path("facewire") / f"embedder-{key}"
    with suppress(OSError):
        content = cache_path.read_bytes()
        if hashlib.sha256(blob := content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
            return blob

    # It imports the onnx package, which a running sensor does not otherwise need.
    from facewire_common.vision.extractors.separable.conversion import quantise_embedder

    assert isinstance(spec.extractor, EmbedderSpec)
    blob = quantise_embedder(bytes(read_blob(spec.extractor.sha256)), spec.extractor)
    # A service may have no writable cache directory.
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        write_private(cache_path, hashlib.sha256(blob).digest() + blob)
    return blob
