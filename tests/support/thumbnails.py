from contextlib import contextmanager, suppress
from pathlib import Path

from tests.integrations.support import photo
from tests.support.site import get_node, list_events
from tests.support.waiting import wait_until


def write_photos(directory, *person_indexes):
    directory.mkdir(exist_ok=True)
    for index, person_index in enumerate(person_indexes):
        (directory / f"{index}.png").write_bytes(photo(person_index))
    return directory


def add_thumbnail_node(harness, name):
    added = harness.call("POST", "/nodes", json={"name": name, "thumbnails": True})
    harness.config(name).write_text(added["config"])
    return added["id"]


@contextmanager
def run_sensor(harness, name, source, event_count, *options):
    """Yield the node's events once it has logged `event_count`. The sensor stays connected until the block ends."""
    sensor = harness.start_sensor(name, source, "--stay", *options)
    try:
        wait_until(lambda: len(list_events(harness, name)) >= event_count or sensor.poll() is not None, 120)
        assert sensor.poll() is None, harness.log(name)
        yield list_events(harness, name)
    finally:
        sensor.terminate()
        sensor.wait()


def wait_for_erasure(harness, name):
    wait_until(lambda: not get_node(harness, name)["erasure_pending"], 60)


def find_copies(directory, content):
    """The files that hold any of several 32-byte fragments of `content`, since a row may span database pages."""
    fragments = [content[start : start + 32] for start in range(len(content) // 2, len(content) - 32, 128)]
    assert fragments
    file_names = []
    for path in filter(Path.is_file, directory.rglob("*")):
        with suppress(FileNotFoundError):  # A running process may delete a journal after it is listed.
            if any(map(path.read_bytes().__contains__, fragments)):
                file_names.append(path.name)
    return file_names
