"""The hyperparameters that define a network of Bondi's family, and the three networks that his thesis names."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from facewire_common.config import StrictModel
from facewire_common.errors import ConfigError

POOL_STRIDE = 2
NORM_EPSILON = 1e-4
# A description arrives in a bundle, so its cost is bounded. The three-layer network fits even with 9x9 filters.
MAX_MULTIPLICATIONS = 30_000_000_000
MAX_VALUES_PER_LAYER = 50_000_000
MAX_WEIGHTS_PER_LAYER = 3_000_000

Window = Literal[3, 5, 7, 9]


class Norm(StrictModel):
    """Division by the length of a window across all channels, where that length is large enough."""

    size: Window
    stretch: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    threshold: Annotated[float, Field(ge=0.01, le=100)] = 1.0


class Pool(StrictModel):
    """The `order`-norm of each channel's window, at every second row and column."""

    size: Window
    order: Literal[1, 2, 10] = 1


class Layer(StrictModel):
    """Correlation with a bank of random filters, clipping, pooling and normalisation."""

    filters: Annotated[int, Field(ge=1, le=1024)]
    filter_size: Window
    floor: Annotated[float, Field(ge=-100, le=0)] | None = 0.0
    """The activation's threshold; None for no limit."""
    ceiling: Annotated[float, Field(ge=0.01, le=100)] | None = None
    """The activation's saturation; None for no limit."""
    pool: Pool
    norm: Norm

    def compute_sides(self, input_side: int) -> tuple[int, int, int]:
        """The side of the map after filtering, after pooling and after normalisation."""
        filtered = input_side - self.filter_size + 1
        pooled = (filtered - self.pool.size) // POOL_STRIDE + 1
        return filtered, pooled, pooled - self.norm.size + 1


class Description(StrictModel):
    """A square grey image of side `size` is normalised by `norm` (layer 0) and passed through `layers`."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    size: Annotated[int, Field(ge=8, le=512)]
    norm: Norm
    layers: Annotated[tuple[Layer, ...], Field(min_length=1, max_length=4)]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """(side, channels) of each layer's output, from layer 0."""
        shapes = [(self.size - self.norm.size + 1, 1)]
        for layer in self.layers:
            shapes.append((layer.compute_sides(shapes[-1][0])[-1], layer.filters))
        return shapes

    @property
    def dimensions(self) -> int:
        side, channels = self.shapes[-1]
        return side * side * channels

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        multiplications = 0
        for layer_index, (layer, (side, depth)) in enumerate(zip(self.layers, self.shapes, strict=False), start=1):
            filtered, _, normalised = layer.compute_sides(side)
            if normalised < 1:
                raise ValueError(f"nothing is left of the image after layer {layer_index}; use a larger size")
            window = layer.filter_size**2 * depth
            weights = layer.filters * window
            multiplications += weights * filtered**2
            if (
                weights > MAX_WEIGHTS_PER_LAYER
                or filtered**2 * max(layer.filters, window) > MAX_VALUES_PER_LAYER
                or multiplications > MAX_MULTIPLICATIONS
            ):
                raise ValueError(f"layer {layer_index} is too large; use fewer filters or a smaller size")
        return self


def get_network_description(name: str) -> Description:
    """One of the networks in tables 2.1 and 2.11 of the thesis. Raises ConfigError for any other name."""
    three_layers = (
        Layer(filters=64, filter_size=3, pool=Pool(size=7), norm=Norm(size=5, stretch=0.1)),
        Layer(filters=128, filter_size=5, pool=Pool(size=5), norm=Norm(size=7)),
        Layer(filters=256, filter_size=5, pool=Pool(size=7, order=10), norm=Norm(size=3, stretch=10)),
    )
    optimal = (
        Layer(filters=16, filter_size=3, pool=Pool(size=5), norm=Norm(size=5, stretch=10)),
        Layer(filters=128, filter_size=5, pool=Pool(size=5, order=10), norm=Norm(size=3)),
    )
    networks_by_name = {
        "fg11-ht-l2-opt": (100, optimal),
        "fg11-ht-l2-s1": (100, three_layers[:2]),
        "fg11-ht-l3-1": (200, three_layers),
    }
    if name not in networks_by_name:
        raise ConfigError(f"there is no network called {name!r}; use one of {', '.join(networks_by_name)}")
    size, layers = networks_by_name[name]
    return Description(name=name, size=size, norm=Norm(size=9, stretch=10), layers=layers)
