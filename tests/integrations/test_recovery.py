"""A real sink through a restore, and through a jump of its clock."""

import subprocess
from contextlib import closing
from itertools import islice

import pytest

from facewire_common.protocol import messages as m
from facewire_lab.testing.harness import ProcessHarness
from facewire_sink.store import alerts, clock, events, log_ids
from facewire_sink.store.backup import restore
from facewire_sink.store.database import FILE_NAME, Database
from facewire_sink.store.transfer import open_site
from tests.integrations.support import Camera, Receiver, add_person, stream
from tests.support.site import list_events
from tests.support.waiting import wait_until


def append_event_and_alert(database):
    with database.write() as connection:
        events.append_events(connection, [events.EventRow(1, 1, 0, 0, 0, 0, 9, 9, 0, 0, 25, 90)] * 3)
        alerts.append_alert(connection, None, "clock_jumped", "", 0)
        return log_ids.get_end(connection)


def read_saved_clock(database):
    with database.read() as connection:
        return clock.read_clock(connection)


def test_a_stream_that_resumes_after_a_restore_misses_nothing(tmp_path, models, closer):
    with ProcessHarness(tmp_path) as site:
        site.start_sink("--models", models)
        camera, person_id, receiver = closer(Camera(site, "gate")), add_person(site, "Ana"), closer(Receiver())
        site.call("POST", "/webhooks", json={"name": "hook", "url": receiver.url})
        camera.see(person_id)
        site.run("backup", tmp_path / "backup")
        camera.see(person_id, count=5)
        site.sink.terminate()
        site.sink.wait()
        restore(tmp_path / "backup", site.data, replace=True)
        site.start_sink()
        camera.connect()
        camera.report(camera=m.CameraState.FROZEN)
        wait_until(lambda: site.call("GET", "/alerts")["items"])
        camera.see(person_id, count=7)

        for last_id in ("6", "6-3"):
            with stream(site, {"Last-Event-ID": last_id}) as blocks:
                resumed = list(islice(blocks, 1, 9))
            assert [block["event"] for block in resumed] == ["alert"] + ["sighting"] * 7
            assert all(6 < block["data"]["id"] < 2**53 for block in resumed)
        wait_until(lambda: site.call("GET", "/webhooks")["items"][0]["behind"] == 0)
        assert "facewire_events_total 8.0" in site.api.get(f"{site.url}/metrics").text


@pytest.mark.parametrize("wrong_time_ms", [None, 0, 2**60])
def test_repeated_restores_of_one_backup_never_reuse_an_id(tmp_path, monkeypatch, wrong_time_ms):
    with closing(Database(tmp_path / "original.db")) as database:
        append_event_and_alert(database)
        database.backend.copy_to(tmp_path / "backup")
        previous = append_event_and_alert(database)
    if wrong_time_ms is not None:
        monkeypatch.setattr(log_ids, "unix_time_ms", lambda: wrong_time_ms)
    # On a new machine only the clock tells how far an earlier restore has got.
    for machine in "aab" if wrong_time_ms is None else "aaa":
        restore(tmp_path / "backup", tmp_path / machine, replace=True)
        with closing(Database(tmp_path / machine / FILE_NAME)) as database:
            end = append_event_and_alert(database)
            with database.read() as connection:
                assert log_ids.count_since(connection, log_ids.Cursor(0, 0)) == (6, 2)
        assert previous.event_id + 3 <= end.event_id < 2**53 and previous.alert_id < end.alert_id
        previous = end


@pytest.mark.system
def test_pg_restore_is_detected(tmp_path, postgres):
    url = postgres.new_url()
    for expected_end in ((3, 1), (6, 2)):
        with closing(open_site(tmp_path, url)) as database:
            assert append_event_and_alert(database) == expected_end
        if expected_end == (3, 1):
            dump = subprocess.check_output(["pg_dump", "--format", "custom", url])
    previous = log_ids.Cursor(*expected_end)
    for target_url in (url, postgres.new_url()):
        subprocess.run(["pg_restore", "--clean", "--if-exists", "--dbname", target_url], input=dump, check=True)
        with closing(open_site(tmp_path, target_url)) as database:
            end = append_event_and_alert(database)
        assert previous.event_id + 3 <= end.event_id and previous.alert_id < end.alert_id
        previous = end


@pytest.mark.system
def test_a_clock_that_jumps_a_year_deletes_nothing_and_raises_alerts(tmp_path, models, closer):
    (offset := tmp_path / "offset").write_text("+0")
    variables = [f"FAKETIME_TIMESTAMP_FILE={offset}", "FAKETIME_CACHE_DURATION=1"]
    library = subprocess.check_output(["faketime", "-m", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    with ProcessHarness(tmp_path) as site:

        def list_clock_alerts():
            return [alert for alert in site.call("GET", "/alerts")["items"] if alert["kind"] == "clock_jumped"]

        site.start_sink("--models", models, prefix=["env", f"LD_PRELOAD={library}", "NO_FAKE_STAT=1", *variables])
        camera, person_id, receiver = closer(Camera(site, "gate")), add_person(site, "Ana"), closer(Receiver())
        site.call("POST", "/webhooks", json={"name": "hook", "url": receiver.url, "kinds": ["alert"]})
        camera.see(person_id, count=3)
        with closing(Database(site.data / FILE_NAME)) as database:
            wait_until(lambda: read_saved_clock(database))
        # Replaced atomically, since the sink may read it at any time.
        (new_offset := tmp_path / "new offset").write_text("+365d")
        new_offset.replace(offset)
        body = wait_until(lambda: (body := receiver.next_accepted())["data"]["kind"] == "clock_jumped" and body)
        assert body["text"].startswith("Sink: the clock jumped 365 days ahead")
        camera.connect()
        camera.see(person_id)
        site.sink.terminate()
        site.sink.wait()
        site.start_sink()

        wait_until(lambda: len(list_clock_alerts()) == 2)
        assert [alert["node"] for alert in list_clock_alerts()] == [None, None]
        assert "365 days back" in site.run("alerts").stdout
        assert len(list_events(site, "gate")) == 4
        site.call("PATCH", "/site", json={"keep_events_days": 0.00001})
        wait_until(lambda: not list_events(site, "gate"))
