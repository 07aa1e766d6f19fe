import pytest

from facewire_common.protocol import messages as m
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.testing.simulated_node import SimulatedNode, build_idle_status
from tests.scale.support import config_at
from tests.support.site import get_node
from tests.support.waiting import wait_until

pytestmark = pytest.mark.system


def start_run(closer, config, start_count):
    node = closer(SimulatedNode(config, closer(WakeupSocket())))
    node.request(m.Hello(7, m.Mode.LOCAL, False, build_idle_status(node.origin), start_count=start_count))
    node.request(build_idle_status(node.origin))
    return node


def test_clones_on_different_sinks_are_detected_and_a_new_key_clears_it(sinks, closer):
    a, b = sinks
    node_id = a.add_node("cloned", "local")
    clones = [start_run(closer, config, 3) for config in (a.config("cloned"), config_at(a, b, "cloned"))]

    def is_flagged_on_both():
        for clone in clones:
            clone.request(build_idle_status(clone.origin))
        return all(get_node(sink, "cloned")["duplicate_key"] for sink in sinks)

    wait_until(is_flagged_on_both, interval_s=0.2)
    assert wait_until(lambda: b.call("GET", "/alerts")["items"])[0]["kind"] == "duplicate_key"
    a.call("POST", f"/nodes/{node_id}/revoke")
    a.add_node("cloned")
    for sink in sinks:
        node = get_node(sink, "cloned")
        assert (node["state"], node["duplicate_key"], node["settings"]["mode"]) == ("new", False, None)


def test_a_sensor_that_restarts_on_alternate_sinks_is_not_flagged(sinks, closer):
    a, b = sinks
    a.add_node("roaming")
    configs = a.config("roaming"), config_at(a, b, "roaming")
    for start_count in range(1, 7):
        node = start_run(closer, configs[start_count % 2], start_count)
    for backlog in (1, 2):
        node.request(build_idle_status(node.origin)._replace(backlog=backlog))
        wait_until(lambda: get_node(b, "roaming")["health"]["backlog"] == backlog)  # noqa: B023
    assert not any(get_node(sink, "roaming")["duplicate_key"] for sink in sinks)
