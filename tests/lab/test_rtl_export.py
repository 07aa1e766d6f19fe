"""`facewire lab rtl`, and its files in tools other than Amaranth."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("amaranth")

from facewire_common.errors import FacewireError
from facewire_common.vision.evolved import engine as software
from facewire_common.vision.evolved.tables import Neuron, Tables, write_networks
from facewire_lab.bench.motion import count_cycles
from facewire_lab.rtl.export import build_reference_network
from facewire_lab.rtl.simulate import extract_block_rows
from facewire_lab.rtl.synthesis import count_cells
from facewire_sensor.motion.bits import pack
from facewire_sensor.motion.search import search
from tests.sensor.blots import blots

WIDE = Tables.build(300, [Neuron(np.arange(300), np.sin(np.arange(300) + turn) / 4, 0.1) for turn in range(3)], 3)


def facewire_rtl(*arguments):
    command = [sys.executable, "-m", "facewire_common", "lab", "rtl", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(("option", "message"), [("--detector", "holds no network tables"), ("--video", "notes.mp4")])
def test_bad_input_is_refused_before_anything_is_written(tmp_path, option, message):
    (tmp_path / "notes.mp4").write_text("not this")
    done = facewire_rtl("--out", tmp_path / "out", option, tmp_path / "notes.mp4")
    assert done.returncode == 1
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    directory = tmp_path_factory.mktemp("rtl") / "with a space"
    write_networks(directory.with_name("given.npz"), {"narrow": build_reference_network(), "wide": WIDE})
    done = facewire_rtl("--out", directory, "--detector", directory.with_name("given.npz"), "--words", 64, "--json")
    assert done.returncode == 0, done.stderr
    return directory, [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.system
@pytest.mark.soak
def test_both_synthesise_without_latches(exported):
    directory, rows = exported
    cells = {(row["design"], row["cell"]): row["count"] for row in rows if "cell" in row}
    assert cells["facewire_engine", "MULT18X18D"] == 9
    assert min(cells["facewire_engine", "LUT4"], cells["facewire_estimator", "LUT4"]) > 1000
    assert [row["cycles"] for row in rows if row.get("network") == "reference"] == [56]
    assert [row["cycles"] < 4588 for row in rows if "blocks" in row] == [True]
    assert not any("facewire_lab" in path.read_text() for path in directory.glob("*.v"))


@pytest.mark.system
@pytest.mark.soak
def test_a_latch_is_noticed(tmp_path):
    (tmp_path / "held.v").write_text("module held(input e, input d, output reg q); always @* if (e) q = d; endmodule")
    with pytest.raises(FacewireError, match="latch"):
        count_cells("held", tmp_path)


def icarus(directory, name, **macros):
    if not shutil.which("iverilog"):
        pytest.skip("install Icarus Verilog")
    bench = Path(__file__).with_name(f"{name}_bench.v")
    definitions = [f"-D{macro}={value}" for macro, value in macros.items()]
    subprocess.run(["iverilog", "-o", "bench", *definitions, bench, f"facewire_{name}.v"], cwd=directory, check=True)
    printed = subprocess.run(["vvp", "-n", "bench"], cwd=directory, capture_output=True, text=True, check=True).stdout
    return [tuple(map(int, line.split()[1:])) for line in printed.splitlines() if line.startswith("=")]


def write_hex(path, numbers):
    path.write_text("".join(f"{number:x}\n" for number in numbers))


@pytest.mark.system
@pytest.mark.soak
def test_engine_verilog_runs_the_memory_images(exported):
    directory, _ = exported
    entry = json.loads((directory / "manifest.json").read_text())["networks"][1]
    window = np.random.default_rng(0).integers(-4096, 4096, WIDE.inputs, np.int16)
    write_hex(directory / "window.hex", window.view(np.uint16))
    write_hex(directory / "pages.hex", [page[memory] for page in entry["pages"] for memory in ("links", "neurons")])
    assert len(entry["pages"]) == 2
    results = icarus(
        directory, "engine", LINKS=f'"{entry["links"]}"', NEURONS=f'"{entry["neurons"]}"', INPUTS=300, PAGES=2
    )
    assert sorted(results) == list(enumerate(software.evaluate(WIDE, window[None])[0], entry["first_output"]))


@pytest.mark.system
@pytest.mark.soak
def test_estimator_verilog_with_gaps_between_rows(exported):
    directory, _ = exported
    current, reference, corners = pack(blots(5, (64, 64), 4)), pack(blots(6, (64, 64), 4)), [(0, 0), (16, 32), (48, 16)]
    write_hex(directory / "rows.hex", [row for x, y in corners for row in extract_block_rows(current, reference, x, y)])
    found = search(current, reference, corners)
    expected = np.column_stack([found.vectors_xy, found.sads, count_cycles(found) - 63])
    assert icarus(directory, "estimator", BLOCKS=3) == list(map(tuple, expected))
