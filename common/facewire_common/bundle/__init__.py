"""Bundles: the content-addressed manifest and blobs that a node needs to encode faces."""

from facewire_common.bundle.bundle import Bundle, make_bundle
from facewire_common.bundle.manifest import FORMAT_VERSION, MAX_MANIFEST_BYTES, CodecDescription

__all__ = ["FORMAT_VERSION", "MAX_MANIFEST_BYTES", "Bundle", "CodecDescription", "make_bundle"]
