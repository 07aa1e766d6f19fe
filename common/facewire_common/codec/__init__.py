"""Encodes and decodes feature vectors: mean subtraction, projection, quantisation and entropy coding. No I/O."""

from facewire_common.codec.codec import Codec, Method
from facewire_common.codec.embedding import embedding_codec

__all__ = ["Codec", "Method", "embedding_codec"]
