import json
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from distributed import Client

from facewire_common.errors import ConfigError, LinkError
from facewire_common.vision.network import get_network_description
from facewire_common.vision.registry import resolve_models
from facewire_lab.search import workers
from facewire_lab.search.grid import THESIS_GRID, name_by_parameters, read_grid
from tests.lab.samples import lab, tables, write_people

GRID = """
[[step]]
name = "filters"
layer1.filters = [4, 8]
layer2.filters = [4, 16]
layer2.floor = -inf

[[step]]
base = "best"
size = [12, 64]
"layer2.pool.order" = [2, 10]
"""


@pytest.fixture
def search(tmp_path):
    (tmp_path / "grid.toml").write_text(GRID)
    return ["search", write_people(tmp_path / "people"), "--grid", tmp_path / "grid.toml", "--splits", 2]


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers, each a process in a directory of its own."""
    with ExitStack() as stack:

        def start(name, *arguments):
            (tmp_path / name).mkdir()
            private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen([sys.executable, "-m", "dask", *arguments, *private], cwd=tmp_path / name)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        contact = tmp_path / "scheduler.json"
        scheduler = start("scheduler", "scheduler", "--port", "0", "--scheduler-file", contact)
        for name in "one", "two":
            start(
                name, "worker", "--scheduler-file", contact, "--nthreads", "1", "--no-nanny", "--local-directory", "."
            )
        while not (contact.exists() and contact.read_text().endswith("}")):
            assert scheduler.poll() is None
            time.sleep(0.05)
        client = stack.enter_context(Client(json.loads(contact.read_text())["address"], set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        yield client


def accuracies(found):
    return {row["network"]: row["accuracy"] for row in found["networks"]}


def test_the_thesis_grid_is_its_413_networks():
    steps = read_grid(THESIS_GRID)
    names = {network.name for step in steps for network in step.networks(get_network_description(step.base))}
    assert [step.size for step in steps] == [12, 54, 144, 144, 64]
    assert len(names) == 413
    assert {
        name_by_parameters(get_network_description(name)).name for name in ("fg11-ht-l2-s1", "fg11-ht-l2-opt")
    } <= names


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("layer1.filter = [4]", "no parameter layer1.filter;"),
        ("layer3.filters = [4]", "has 2 layers"),
        ("layer1.pool.size = [3, 4]", r"layer1\.pool\.size: .*3, 5, 7 or 9"),
        ("layer0.norm.stretch = nan", r"layer0\.norm\.stretch: "),
        ("layer1.filters = []", "a list of numbers"),
        ("layer1.filters = true", "a list of numbers"),
        ('layer1.filters = 4\n"layer1.filters" = 8', "given twice"),
        ("size = 12", "nothing of the image"),
        ('base = "best"', "needs a step before"),
        ('base = "vgg"', "no network called"),
        (f"layer1.filters = {list(range(1, 200))}\nlayer2.filters = {list(range(1, 200))}", "the limit is 20,000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_faulty_grid_is_refused_before_any_work(tmp_path, lines, message):
    (tmp_path / "grid.toml").write_text(f"[[step]]\n{lines}\n")
    with pytest.raises(ConfigError, match=rf"grid\.toml, step 1: .*{message}"):
        read_grid(tmp_path / "grid.toml")


def test_a_search_resumes_and_its_finds_can_be_used(search, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "grid.toml").write_text(GRID[: GRID.rindex("[[step]]")])
    first = tables(*search, "--jobs", 1, "--out", out)
    (tmp_path / "grid.toml").write_text(GRID)
    remarks = lab(*search, "--jobs", 1, "--out", out).stderr
    assert "filters: 0 to measure, 4 in the cache" in remarks
    assert "step 2: skipping 2" in remarks
    assert "step 2: 2 to measure, 0 in the cache" in remarks
    found = tables(*search, "--jobs", 1, "--out", out)
    assert accuracies(first).items() < accuracies(found).items()
    varied = ("layer1.filters", "layer2.filters")
    for row in found["networks"]:
        assert any(
            best["cpu_ms"] <= row["cpu_ms"] and best["accuracy"] >= row["accuracy"] for best in found["frontier"]
        )
        if row["step"] == "step 2":
            assert [row[key] for key in varied] == [first["networks"][0][key] for key in varied]
    best = found["frontier"][-1]
    directory = out / "models" / best["network"]
    assert name_by_parameters(resolve_models(str(directory))[0].extractor.description).name == best["network"]
    assert (
        tables("evaluate", search[1], "--models", directory, "--splits", 2)["accuracy"][0]["accuracy"]
        == best["accuracy"]
    )


@pytest.mark.parametrize("site", ["builtin", "directory"])
def test_a_find_keeps_the_detector_that_it_was_measured_with(request, search, tmp_path, site):
    choice = site if site == "builtin" else str(request.getfixturevalue("shared") / "models")
    (tmp_path / "grid.toml").write_text("[[step]]\nlayer2.filters = 4\n")
    flags = ["--models", choice, "--faces", "--per-person", 3, "--jobs", 1, "--out", tmp_path / "out"]
    [row] = tables(*search, *flags)["frontier"]
    assert (
        resolve_models(str(tmp_path / "out/models" / row["network"]))[0].detector == resolve_models(choice)[0].detector
    )


@pytest.mark.soak
def test_a_cluster_and_local_cores_agree(search, cluster, tmp_path):
    remote = tables(*search, "--scheduler", cluster.scheduler.address, "--out", tmp_path / "remote")
    executed = cluster.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) == len(remote["networks"]) == 6
    assert len(executed) == 2
    assert min(executed.values()) > 0
    command = [
        sys.executable,
        "-m",
        "facewire_common",
        "lab",
        *search,
        "--jobs",
        2,
        "--out",
        tmp_path / "local",
        "--json",
    ]
    lines = subprocess.run(list(map(str, command)), capture_output=True, check=True).stdout.splitlines()
    assert accuracies({"networks": map(json.loads, lines)}) == accuracies(remote)


def test_a_scheduler_that_is_not_there_is_named(search, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(LinkError, match=f"cannot reach a Dask scheduler at {address}"):
            lab(*search, "--scheduler", address, "--out", tmp_path / "out")
