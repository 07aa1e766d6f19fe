"""`Session`, the sink's state for one connection from a node. `sessions.py` manages them."""

from dataclasses import dataclass, field

from facewire_common.protocol.messages import Capability, Hello, Origin, Status
from facewire_sink.nodes.duplicates import Runs
from facewire_sink.nodes.planner import NodeAssignment, is_detached_preview
from facewire_sink.nodes.registry import Node


@dataclass(eq=False)
class Session:
    routing_id: bytes
    node: Node
    hello: Hello
    welcomed_at_ms: int
    assignment: NodeAssignment
    origin: Origin
    status: Status
    runs_at_last_request: Runs = field(default_factory=dict)
    """The node's runs that were known before the last reply. The next request proves that this run outlived them."""
    has_pending_batch: bool = False
    """A second batch could be logged ahead of the pending one, which would then be discarded as a duplicate."""
    thumbnail_requests: set[tuple[int, int]] = field(default_factory=set)
    """The run id and sequence number of each unanswered ThumbnailRequest."""

    @property
    def has_thumbnails(self) -> bool:
        return bool(self.hello.capabilities & Capability.THUMBNAILS) and not is_detached_preview(self.node, self.hello)
