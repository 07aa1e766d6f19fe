"""Compiles the network's forward pass, and caches it with numba."""

import functools
import hashlib
import logging
from collections.abc import Callable
from importlib.resources import files
from typing import Any, cast

from numba import from_dtype, njit, types

from facewire_common.datatypes import Floats, Pixels
from facewire_common.vision.network.filtering import filter_image, filter_maps
from facewire_common.vision.network.norms import normalise_image, normalise_maps
from facewire_common.vision.network.plan import LAYER
from facewire_common.vision.network.simd import get_address

_log = logging.getLogger(__name__)

# A call's `selection` has a bit for each operation of each layer.
_FILTER, _POOL, _NORM = 1, 2, 4
_BITS_PER_LAYER = 3
OPERATIONS = {"filter": _FILTER, "pool": _POOL, "norm": _NORM}
ALL_OPERATIONS = -1

Forward = Callable[[Pixels, Any, Floats, Floats, Floats, int], None]


def select_operation(layer: int, operation: str) -> int:
    """The `selection` that runs one operation alone, on what an earlier call left in the scratch memory."""
    return OPERATIONS[operation] << _BITS_PER_LAYER * layer


@functools.cache
def load_forward() -> Forward:
    """Compile the code, or fetch it from the cache, once for all networks."""
    # numba checks only the cached function's own file and closure, so the closure holds a digest of the other files.
    sources = sorted(
        path.read_bytes() for path in files("facewire_common.vision.network").iterdir() if path.name.endswith(".py")
    )
    digest = hashlib.sha256(b"".join(sources)).hexdigest()

    def forward(pixels: Pixels, layers: Any, weights: Floats, memory: Floats, result: Floats, selection: int) -> None:
        _ = digest
        scratch = get_address(memory)
        max_length = normalise_image(layers[0], pixels, scratch) if selection & _NORM else 1.0
        for layer_index in range(1, len(layers)):
            previous, layer, selected = (
                layers[layer_index - 1],
                layers[layer_index],
                selection >> _BITS_PER_LAYER * layer_index,
            )
            filtering, pooling = bool(selected & _FILTER), bool(selected & _POOL)
            # Filters have unit length, so no response exceeds the length of its window.
            bound = max_length * layer.filter_size
            if layer_index == 1:
                filter_image(previous, layer, get_address(weights), scratch, bound, filtering, pooling)
            else:
                filter_maps(previous, layer, get_address(weights), scratch, bound, filtering, pooling)
            if selected & _NORM:
                target = get_address(result) if layer_index == len(layers) - 1 else scratch + layer.output
                max_length = normalise_maps(layer, scratch, target)

    floats = types.float32[::1]
    flat_pixels = types.Array(types.uint8, 1, "C", readonly=True)
    signature = types.none(flat_pixels, from_dtype(LAYER)[::1], floats, floats, floats, types.int64)
    try:
        return cast(Forward, njit(signature, cache=True, nogil=True)(forward))
    except (RuntimeError, OSError) as error:  # no directory can be written to, or the disk is full
        _log.warning("the network is compiled at every start (%s); set NUMBA_CACHE_DIR to a writable directory", error)
        return cast(Forward, njit(signature, nogil=True)(forward))
