import datetime as dt
import io
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice

import pytest

import facewire
from facewire import errors, models
from facewire_lab.testing.harness import find_free_ports
from tests.integrations.support import Camera, Receiver, photo


@pytest.fixture(scope="module")
def ana(site):
    [result] = site.client.enrol_photos([photo(0)], ["Ana"])
    assert result.status == "enrolled"
    return site.client.find_person("Ana")


def test_identify_takes_a_path_bytes_or_a_file(site, ana, tmp_path):
    (path := tmp_path / "visitor.png").write_bytes(photo(0))
    for source in (path, str(path), photo(0), io.BytesIO(photo(0))):
        assert [face.person for face in site.client.identify(source)] == ["Ana"]


def test_an_omitted_field_is_kept_and_none_clears_it(site, ana):
    site.client.change_person(ana.id, external_id="7", expires_on=dt.date(2999, 1, 2))
    site.client.change_person(ana.id, external_id=None)
    person = site.client.get_person(ana.id)
    assert (person.external_id, person.expires_on) == (None, dt.date(2999, 1, 2))


def test_a_nested_model_sends_only_its_set_fields(site):
    site.client.add_node("nested", settings=models.NodeSettings(max_fps=3))
    assert site.client.find_node("nested").settings.max_fps == 3


def test_lists_iterate_over_every_page(site, ana):
    with closing(Camera(site, "paged")) as camera:
        camera.see(ana.id, count=5)
    since = dt.datetime.now(dt.timezone(dt.timedelta(hours=9))) - dt.timedelta(hours=1)
    events = list(site.client.list_events(node="paged", since=since, page_size=2))
    assert len({event.id for event in events}) == len(events) == 5
    assert {(event.person_id, event.node_id) for event in events} == {(ana.id, camera.id)}
    assert site.client.get_event(events[0].id).captured_at == events[0].captured_at


def test_every_get_without_arguments_parses_with_no_unknown_field(site, ana):
    paths = site.api.get(f"{site.url}/openapi.json").json()["paths"]
    names = [
        operation["operationId"]
        for operation in (path["get"] for path in paths.values() if "get" in path)
        if not any(parameter["required"] for parameter in operation.get("parameters", []))
    ]
    assert len(names) > 20
    for name in names:
        if not name.startswith(("stream_", "export_")):
            result = getattr(site.client, name)()
            for item in result if name.startswith("list_") and isinstance(result, map) else [result]:
                assert not getattr(item, "model_extra", None), name


def test_exports_are_written_to_private_files(site, ana, tmp_path):
    site.client.export_person(ana.id, path := tmp_path / "ana.zip")
    assert zipfile.is_zipfile(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_name_in_a_path_stays_one_segment(site):
    for name in ("a?b#c%", "a..b"):
        site.client.compreface_add_subject(name)
        assert site.client.compreface_erase_subject(name) == {"subject": name}


def test_errors_are_raised_by_code(site, ana):
    with pytest.raises(errors.InvalidImageError):
        site.client.identify(b"not a photo")
    with pytest.raises(errors.PersonNotFoundError):
        next(site.client.list_events(person="Nobody"))
    reader = facewire.Client(site.url, site.client.add_token("reader").token)
    with reader, pytest.raises(errors.PermissionDeniedError):
        reader.erase_person(ana.id)
    with pytest.raises(errors.SinkUnreachableError):
        facewire.Client(f"127.0.0.1:{find_free_ports(1)[0]}", "token").check_health()


def test_webhook_bodies_match_the_schema(site, ana):
    with closing(Receiver()) as receiver, closing(Camera(site, "hooked")) as camera:
        webhook = site.client.add_webhook(receiver.url, "schema", kinds=["known"])
        site.client.try_webhook(webhook.id)
        camera.see(ana.id)
        trial = models.TrialWebhookBody.model_validate(receiver.next_accepted())
        sighting = models.SightingWebhookBody.model_validate(receiver.next_accepted())
        site.client.remove_webhook(webhook.id)
    assert (trial.type, sighting.type, sighting.data.person) == ("test", "sighting", "Ana")
    assert not sighting.model_extra and not sighting.data.model_extra


def test_a_stream_ends_when_its_token_is_revoked(site):
    added = site.client.add_token("revoked")
    with facewire.Client(site.url, added.token) as client, client.stream_events() as stream:
        site.client.revoke_token(added.id)
        with pytest.raises(errors.AuthenticationError):
            list(stream)


def test_a_discovered_stream_resumes_across_a_restart(site, ana, models_directory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", site.environment["XDG_STATE_HOME"])
    for name in ("FACEWIRE_URL", "FACEWIRE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with facewire.Client() as client, client.stream_events() as stream, closing(Camera(site, "resumed")) as camera:
        sightings = (message for message in stream if isinstance(message, models.Event))
        camera.see(ana.id, count=2)
        received, first_position = [next(sightings)], stream.last_id
        site.sink.kill()
        site.sink.wait()
        pool = ThreadPoolExecutor(1)
        remainder = pool.submit(list, islice(sightings, 4))
        site.start_sink("--models", models_directory)
        camera.connect()
        camera.see(ana.id, count=3)
        received += remainder.result(60)
        pool.shutdown()
        assert received == list(client.list_events(node="resumed"))
        with client.stream_events(after=first_position) as resumed:
            assert next(message for message in resumed if isinstance(message, models.Event)) == received[1]
