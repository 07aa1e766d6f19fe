"""The playbook with two sinks, PostgreSQL and HAProxy, all on Trixie."""

from contextlib import suppress

import pytest

from tests.common.vision_samples import orl
from tests.deploy.images import PEOPLE, build_host_image, write_stills
from tests.deploy.machines import Network
from tests.deploy.playbook_runner import PlaybookRunner, count_changes
from tests.support.waiting import wait_until

pytestmark = [pytest.mark.system, pytest.mark.soak, pytest.mark.timeout(1200)]


def test_two_sinks_serve_one_site_and_either_may_stop(tmp_path):
    image, key = build_host_image(tmp_path, "trixie", ("postgresql", "haproxy"))
    write_stills(image / "srv/media", [0])
    with Network(tmp_path, image) as network:
        hub, one, two, gate = map(network.boot, ("hub", "one", "two", "gate"))
        groups = {"sinks": {one: {}, two: {}}, "database": {hub: {}}, "balancer": {hub: {}}}
        operator = PlaybookRunner(tmp_path, key, hub.address, groups | {"sensors": {gate: {}}})
        operator.run_playbook("site.yml", facewire_sensor_source="/srv/media")
        assert set(count_changes(operator.run_playbook("site.yml", facewire_sensor_source="/srv/media")).values()) == {
            0
        }
        wait_until(lambda: len(operator.json("events")) == PEOPLE)
        operator.facewire("enroll", write_stills(tmp_path / "photos", [1, 2, 3]))

        def names():
            with suppress(AssertionError):  # Until HAProxy has noticed.
                return [person["name"] for person in operator.json("people", "list")]

        for stopped in (one, two):
            stopped.run("systemctl", "stop", "facewire-sink")
            assert wait_until(names, 15) == list(orl())[:PEOPLE]
            gate.run("cp", "-r", "/srv/media/s1", f"/srv/media/{stopped.name}")
            logged = len(operator.json("events"))
            gate.run("systemctl", "restart", "facewire-sensor")
            assert wait_until(lambda after=logged: operator.json("events")[after:])[0]["node"] == "gate"
            stopped.run("systemctl", "start", "facewire-sink")
