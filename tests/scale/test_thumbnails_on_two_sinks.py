import pytest

from tests.integrations.support import add_person
from tests.support.thumbnails import add_thumbnail_node, find_copies, run_sensor, wait_for_erasure, write_photos

pytestmark = pytest.mark.system


def test_a_thumbnail_is_fetched_and_erased_through_the_other_sink(sinks, tmp_path):
    connected, other = sinks
    add_thumbnail_node(connected, "gate")
    with run_sensor(connected, "gate", write_photos(tmp_path, 0, 1), 2, "--faces") as events:
        erased_path, kept_path = (f"/events/{event['id']}" for event in events)
        content = other.api.post(f"{erased_path}/thumbnail", params={"timeout_s": 30}).content
        assert find_copies(connected.directory / "gate", content)

        person_id = add_person(other, "Ana")
        other.call("PUT", f"{erased_path}/truth", json={"person": "Ana"})
        other.call("DELETE", f"/people/{person_id}")
        wait_for_erasure(other, "gate")
        assert find_copies(connected.directory / "gate", content) == []
        assert connected.api.get(f"{erased_path}/thumbnail").json()["code"] == "thumbnail_unavailable"
        assert other.api.post(f"{kept_path}/thumbnail", params={"timeout_s": 30}).status_code == 200
