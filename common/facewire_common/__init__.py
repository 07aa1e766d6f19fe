"""Code common to sensors and the sink: vision, the codec, bundles, the protocol and its transports."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from facewire_common.vision.network import Network

# ONNX Runtime sends telemetry unless this is set before it loads. A node must contact only its sink.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def load_extractor(name: str) -> Network:
    """Return one of Bondi's networks by name, such as `fg11-ht-l2-opt`. Raises ConfigError for any other name."""
    # Imported here because numba takes longer to load than most commands take to run.
    from facewire_common.vision.network import Network, get_network_description

    return Network(get_network_description(name))
