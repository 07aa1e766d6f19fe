"""The weights of a quantised separable network, and the blob that carries them to nodes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from facewire_common.datatypes import Floats
from facewire_common.errors import ModelLoadError

FORMAT_VERSION = 1
CHANNEL_MULTIPLE = 16
"""The kernels process whole SIMD vectors, of up to this many floats."""
STEM_TAPS = 27
"""The first convolution's inputs: 3 rows, 3 columns and 3 colours."""
STEM_COLUMNS = 8
"""The first convolution computes this many columns at a time."""

# The rows of `Block.parameters`, each with one value for each channel.
INPUT_SCALE, INPUT_BIAS, INPUT_SLOPE = 0, 1, 2
"""These convert the previous layer's output to activations: an affine map, then PReLU."""
DEPTHWISE_TAPS, DEPTHWISE_BIAS, DEPTHWISE_SLOPE, ZERO_POINT = 3, 12, 13, 14
"""The 9 taps and the bias are in units of the 8-bit output's step."""
PARAMETER_ROWS = 15

_MAX_SIZE = 512
_DTYPES = ("<f4", "|i1")


class Block(NamedTuple):
    """A 3x3 depthwise convolution in floats, then a 1x1 (pointwise) convolution in integers."""

    stride: int
    parameters: Floats
    """(PARAMETER_ROWS, channels)"""
    pointwise: NDArray[np.int8]
    """(channels, output channels)"""


@dataclass(frozen=True, eq=False)
class SeparableWeights:
    """Raises ValueError if the shapes disagree: the kernels do not check bounds."""

    size: int
    """The side of the input crop."""
    padding_bgr: Floats
    """(3,), the pixel value that the original network normalises to 0."""
    stem: Floats
    """(STEM_TAPS, channels), applied to BGR pixel values. Its bias is in the first block."""
    blocks: tuple[Block, ...]
    output_activation: Floats
    """(3, channels): the scale, bias and PReLU slope that follow the last block."""
    head: NDArray[np.int8]
    """(dimensions, rows * columns * channels), the fully connected layer."""
    head_affine: Floats
    """(2, dimensions): the scale and the bias of each output."""

    def __post_init__(self) -> None:
        size, channels = self.size, self.stem.shape[-1]
        is_valid = 0 < size <= _MAX_SIZE and not size % STEM_COLUMNS and bool(self.blocks)
        is_valid &= self.stem.shape == (STEM_TAPS, channels) and self.head.dtype == np.int8
        is_valid &= self.padding_bgr.dtype == self.stem.dtype == self.output_activation.dtype == np.float32
        for stride, parameters, pointwise in self.blocks:
            is_valid &= stride in (1, 2) and not size % stride and not channels % CHANNEL_MULTIPLE
            is_valid &= parameters.shape == (PARAMETER_ROWS, channels) and pointwise.shape[:-1] == (channels,)
            is_valid &= parameters.dtype == np.float32 and pointwise.dtype == np.int8
            size, channels = size // max(stride, 1), pointwise.shape[-1]
        is_valid &= not channels % CHANNEL_MULTIPLE
        shapes = self.padding_bgr.shape, self.output_activation.shape, self.head.shape, self.head_affine.shape
        if not is_valid or shapes != ((3,), (3, channels), (len(self.head), size**2 * channels), (2, len(self.head))):
            raise ValueError("the layers' shapes do not match")

    def pack(self) -> bytes:
        def pack_array(array: NDArray[np.generic]) -> tuple[object, ...]:
            return _DTYPES.index(array.dtype.str), array.shape, array.tobytes()

        blocks = [
            (stride, pack_array(parameters), pack_array(pointwise)) for stride, parameters, pointwise in self.blocks
        ]
        arrays = self.padding_bgr, self.stem, self.output_activation, self.head, self.head_affine
        packed_arrays = [pack_array(np.asarray(array)) for array in arrays]
        return msgpack.packb((FORMAT_VERSION, self.size, blocks, *packed_arrays))

    @classmethod
    def unpack(cls, blob: bytes | memoryview) -> "SeparableWeights":
        """Raises ModelLoadError."""

        def unpack_array(fields: tuple[int, list[int], bytes]) -> NDArray[Any]:
            dtype_index, shape, data = fields
            return np.frombuffer(data, _DTYPES[dtype_index]).reshape(shape)

        try:
            version, size, packed_blocks, *arrays = msgpack.unpackb(blob)
            if version != FORMAT_VERSION:
                raise ValueError(f"it has format {version}, and this release reads format {FORMAT_VERSION}")
            blocks = tuple(Block(stride, *map(unpack_array, pair)) for stride, *pair in packed_blocks)
            padding_bgr, stem, *head_arrays = map(unpack_array, arrays)
            return cls(size, padding_bgr, stem, blocks, *head_arrays)
        except (ValueError, TypeError, IndexError) as error:
            raise ModelLoadError(f"the quantised embedder cannot be read: {error}") from None
