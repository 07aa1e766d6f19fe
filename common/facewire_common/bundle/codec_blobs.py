"""Serialises a codec as blobs: concatenated little-endian arrays, whose sizes follow from the manifest."""

import hashlib
from collections.abc import Mapping

import numpy as np

from facewire_common.bundle.manifest import CodecDescription
from facewire_common.codec import Codec
from facewire_common.codec.projection import Projection
from facewire_common.codec.tables import Distribution, Tables


def pack_codec(codec: Codec) -> tuple[CodecDescription, dict[str, bytes | memoryview]]:
    blobs: dict[str, bytes | memoryview] = {}

    def keep(blob: bytes | memoryview) -> str:
        name = hashlib.sha256(blob).hexdigest()
        blobs[name] = blob
        return name

    tables, distribution, projection = codec.tables, codec.distribution, codec.projection
    description = CodecDescription(
        method=codec.method,
        step=codec.step,
        components=codec.components,
        bytes_per_face=round(codec.bytes_per_face, 2),
        tables=keep(np.append(tables.lowest, tables.sizes).astype("<i4").tobytes() + tables.counts.astype("<u2").data),
        distribution=keep(np.append(distribution.standard_deviations, distribution.shape).astype("<f4").tobytes()),
        projection=projection and keep(projection.weights.data.cast("B").toreadonly()),
        mean=projection and keep(np.append(projection.mean, projection.scales).astype("<f4").tobytes()),
        space_id=codec.space_id,
        person_ids=codec.person_ids,
        impostor_scores=codec.impostor_scores,
    )
    return description, blobs


def unpack_codec(description: CodecDescription, blobs: Mapping[str, bytes | memoryview], dimensions: int) -> Codec:
    """Raises ValueError if anything disagrees. No array is sized by the manifest alone."""
    components = description.components
    table_blob = blobs[description.tables]
    lowest, sizes = np.frombuffer(table_blob, "<i4", 2 * components).reshape(2, components).copy()
    tables = Tables(lowest, sizes, np.frombuffer(table_blob, "<u2", offset=8 * components).copy())
    standard_deviations, shape = np.split(np.frombuffer(blobs[description.distribution], "<f4").copy(), [components])
    projection = None
    if description.projection and description.mean:
        mean, scales = np.split(np.frombuffer(blobs[description.mean], "<f4").copy(), [dimensions])
        weights = np.frombuffer(blobs[description.projection], np.int8).reshape(components, dimensions)
        projection = Projection(mean, weights, scales)
    codec = Codec(
        description.method,
        description.step,
        Distribution(standard_deviations, shape),
        tables,
        projection,
        description.space_id,
        description.person_ids,
        description.impostor_scores,
    )
    if codec.dimensions != dimensions:
        raise ValueError(f"it takes {codec.dimensions} features and the extractor gives {dimensions}")
    return codec
