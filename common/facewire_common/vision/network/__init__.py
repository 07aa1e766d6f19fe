"""Bondi's network: random filter banks, pooling and local normalisation, all set by a small description."""

from typing import TYPE_CHECKING

from facewire_common.vision.network.description import Description, Layer, Norm, Pool, get_network_description

if TYPE_CHECKING:
    from facewire_common.vision.network.network import Network

__all__ = ["Description", "Layer", "Network", "Norm", "Pool", "get_network_description"]


def __getattr__(name: str) -> object:
    """Import `Network` lazily, since a description needs no compiled code."""
    if name == "Network":
        from facewire_common.vision.network.network import Network

        return Network
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
