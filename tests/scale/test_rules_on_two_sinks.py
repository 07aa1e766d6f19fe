from contextlib import closing

import pytest

from tests.integrations.rule_support import SmtpServer, get_apprise_url, list_matches, receive_text, wait_for_counts
from tests.integrations.support import Camera, Receiver, add_person
from tests.scale.support import leader_first

pytestmark = pytest.mark.system


def test_each_match_is_sent_once_before_and_after_a_failover(sinks, closer):
    leader, follower = leader_first(sinks)
    receiver, smtp = closer(Receiver()), closer(SmtpServer())
    ana, ben = (add_person(follower, name) for name in ("Ana", "Ben"))
    body = {"name": "all", "cooldown_s": 600, "notify": [get_apprise_url(receiver), smtp.url]}
    rule = follower.call("POST", "/rules", json=body)
    with closing(Camera(follower, "gate")) as gate:
        gate.see(ana)
        assert receive_text(receiver) == "all: Ana is at gate"
        wait_for_counts(follower, rule, delivered=2, pending=0)
        leader.sink.kill()
        gate.see(ana)
        gate.see(ben)
        assert receive_text(receiver).startswith("all: Ben")
        wait_for_counts(follower, rule, delivered=4, pending=0)
    assert receiver.requests.empty() and smtp.messages.qsize() == 2
    assert [alert["event"]["person"] for alert in list_matches(follower, rule)] == ["Ana", "Ben"]
    follower.call("DELETE", f"/people/{ana}")
    assert len(list_matches(follower, rule)) == 1
    assert follower.call("POST", "/rules/trial", json={"people": ["Ben"]})["sightings"] == 1
