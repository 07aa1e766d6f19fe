"""A sink accepts nodes one release behind, and both ends say so plainly when they cannot talk."""

import subprocess
import sys
from contextlib import closing

import pytest

from facewire_common.protocol import messages as m
from facewire_common.protocol.wire import unpack_up
from facewire_common.transport.wakeup import WakeupSocket
from facewire_lab.testing.harness import ProcessHarness
from facewire_lab.testing.simulated_node import SimulatedNode
from tests.support.site import NETWORK

# As release 0.1 sends them. Record the next release's beside them, and drop these only in the release after that.
HELLO = "9601010700c2dc00129207c4000000c0000000000093000000950000000000c000c2cc960000c0d69f3703"
STATUS = "dc001401039207c4000000c0000000000093000000950000000000c000c2cc960000c0010cd45e"
BATCH = "9601029207c4083132333435363738000797cd03e8030a141e28c40466616365022d6984"
FETCH = "950104c420000000000000000000000000000000000000000000000000000000000000000005cd04007d492d78"
PROBE = "920106f1ae21f8"


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with ProcessHarness(tmp_path_factory.mktemp("versions")) as harness:
        harness.start_sink("--models", NETWORK)
        harness.add_node("old")
        yield harness


def test_the_sink_understands_the_last_release(harness):
    with closing(WakeupSocket()) as wakeup, closing(SimulatedNode(harness.config("old"), wakeup)) as node:
        answers = [type(node.request(bytes.fromhex(message))) for message in (HELLO, STATUS, PROBE)]
    assert answers == [m.Welcome, m.Pong, m.Pong]
    assert unpack_up(bytes.fromhex(BATCH)).sightings == (m.Sighting(1000, 3, 10, 20, 30, 40, b"face"),)
    assert unpack_up(bytes.fromhex(FETCH)) == m.Fetch(bytes(32), 5, 1024)


@pytest.mark.parametrize(("version", "on_node", "on_sink"), [(0, "this end", "it"), (2, "it", "this end")])
def test_both_ends_say_which_to_upgrade(harness, version, on_node, on_sink):
    other_release = (
        "from facewire_common.cli import main as cli; import facewire_common.protocol.messages as m; "
        f"m.VERSION = {version}; cli.main()"
    )
    command = sys.executable, "-c", other_release, "doctor", "--config", harness.config("old")
    doctor = subprocess.run(command, env=harness.environment, capture_output=True, text=True, check=False)
    assert doctor.returncode == 1
    assert (
        f"the sink is another release: it speaks protocol version 1 and this release speaks {version}; "
        f"upgrade {on_node}\n"
    ) in doctor.stdout
    assert f"it speaks protocol version {version} and this release speaks 1; upgrade {on_sink}\n" in harness.log("sink")
