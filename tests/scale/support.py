from facewire_common.protocol import messages as m
from tests.integrations.support import photo
from tests.support.waiting import wait_until


def enrol(harness, name, person, shots=(0,)):
    """With `force`, since the tests' embedder takes any two photos for different people."""
    files = [("file", (f"{shot}.png", photo(person, shot))) for shot in shots]
    results = harness.call("POST", "/people", params={"faces": True, "force": True}, data={"name": name}, files=files)
    assert {result["status"] for result in results} == {"enrolled"}
    return harness.call("GET", "/people", params={"name": name})["items"][0]["id"]


def identify(harness, person, shot=0):
    return harness.call("POST", "/identify", params={"faces": True}, files={"file": photo(person, shot)})["faces"][0]


def config_at(harness, other, name):
    """The config of a node that `harness` added, for dialling `other`."""
    path = other.config(name)
    path.write_text(harness.config(name).read_text().replace(f":{harness.listen_port}", f":{other.listen_port}"))
    return path


def claim(node, person_id):
    """A batch from a node in local mode that says whom it saw."""
    batch = node.batch([b""], m.Mode.LOCAL)
    return batch._replace(sightings=(batch.sightings[0]._replace(local_match=m.LocalMatch(person_id, 0.9, True)),))


def _leads(harness):
    return "\nfacewire_leader 1.0" in harness.api.get(f"{harness.url}/metrics").text


def leader_first(sinks):
    wait_until(lambda: sum(map(_leads, sinks)) == 1)
    return sorted(sinks, key=_leads, reverse=True)
