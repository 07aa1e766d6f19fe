"""Writes the designs for `facewire lab rtl`, and counts their cycles in runs that are checked against the software."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from facewire_common.errors import FacewireError
from facewire_common.vision.evolved import engine as software
from facewire_common.vision.evolved.fixed import ONE
from facewire_common.vision.evolved.spline import load_sigmoid_spline
from facewire_common.vision.evolved.tables import Neuron, Tables
from facewire_lab.bench.motion import iter_frame_pairs
from facewire_lab.rtl import simulate
from facewire_lab.rtl.engine import Engine
from facewire_lab.rtl.estimator import Estimator
from facewire_lab.rtl.images import SEGMENT, Capacity, pack_spline_words, paginate
from facewire_lab.rtl.synthesis import count_cells, write_verilog
from facewire_sensor.motion.bits import Bits, pack
from facewire_sensor.motion.search import search

ENGINE, ESTIMATOR = "facewire_engine", "facewire_estimator"
_BLOCKS = 16
_PAIRS, _FRAME_STRIDE = 10, 29

Row = dict[str, object]
_Block = tuple[Bits, Bits, int, int]


def fit_capacity(networks: Mapping[str, Tables], words: int) -> Capacity:
    """The smallest capacity that runs all `networks`, and never less than the default."""
    values = max(tables.inputs + tables.neurons for tables in networks.values())
    return Capacity(words, max(Capacity.values, 1 << (values - 1).bit_length()))


def build_reference_network() -> Tables:
    """The thesis's 411 links and 17 neurons, whose wiring it does not give: 292 inputs, 16 hidden neurons, 1 output."""
    rng, inputs = np.random.default_rng(0), 292
    wiring = [rng.choice(inputs, 25 if hidden < 11 else 24, replace=False) for hidden in range(16)]
    wiring.append(inputs + np.arange(16))
    return Tables.build(
        inputs,
        [Neuron(neuron_sources, rng.normal(0, 0.5, len(neuron_sources)), rng.normal()) for neuron_sources in wiring],
    )


def write_design(directory: Path, networks: Mapping[str, Tables], capacity: Capacity) -> None:
    """Both Verilog modules, each page's images for `$readmemh`, and manifest.json, which lists each network's files."""
    write_verilog(Engine(capacity), ENGINE, directory)
    write_verilog(Estimator(), ESTIMATOR, directory)
    _write_hex(directory / "spline.hex", pack_spline_words(load_sigmoid_spline()), SEGMENT.size)
    entries = []
    for index, (name, tables) in enumerate(networks.items()):
        pages = paginate(tables, capacity)
        links, neurons = f"network{index}.links.hex", f"network{index}.neurons.hex"
        _write_hex(directory / links, [word for page in pages for word in page.links], capacity.link_word.size)
        _write_hex(directory / neurons, [word for page in pages for word in page.neurons], capacity.neuron_word.size)
        entries.append(
            {
                "name": name,
                "inputs": tables.inputs,
                "outputs": tables.outputs,
                "first_output": tables.inputs + tables.neurons - tables.outputs,
                "links": links,
                "neurons": neurons,
                "pages": [{"links": len(page.links), "neurons": len(page.neurons)} for page in pages],
            }
        )
    manifest = {"words": capacity.words, "values": capacity.values, "spline": "spline.hex", "networks": entries}
    (directory / "manifest.json").write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def _write_hex(path: Path, words: Sequence[int], bits: int) -> None:
    path.write_text("".join(f"{word:0{-(-bits // 4)}x}\n" for word in words), encoding="ascii")


def time_engine(networks: Mapping[str, Tables], capacity: Capacity) -> Iterator[Row]:
    """Cycles do not depend on the window, so each network is given one at random."""
    rng = np.random.default_rng(0)
    for name, tables in [("reference", build_reference_network()), *networks.items()]:
        window = rng.integers(-ONE, ONE, (1, tables.inputs), np.int16)
        ((outputs, cycles),) = simulate.evaluate([(tables, window)], load_sigmoid_spline(), capacity)
        if not np.array_equal(outputs, software.evaluate(tables, window)):
            raise FacewireError(f"the engine and the software disagree on {name}; please report this")
        yield {"design": ENGINE, "network": name, "links": tables.links, "neurons": tables.neurons, "cycles": cycles}


def select_blocks(videos: Sequence[Path]) -> dict[str, list[_Block]]:
    """Evenly spread blocks of each video's texture, the harder of the two binarisations; with none, of moving blobs."""
    if not videos:
        field = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(96, 96, 2)), (0, 0), 2.5)
        current, reference = pack(field[..., 0] > 0), pack(np.roll(field @ [1, 0.2], (2, -3), axis=(0, 1)) > 0)
        return {"blots": [(current, reference, x, y) for x in range(16, 80, 16) for y in range(16, 80, 16)]}
    blocks_by_source = {}
    for video in videos:
        pairs = islice(iter_frame_pairs(video, "texture", _FRAME_STRIDE), _PAIRS)
        packed = [(pack(pair.current), pack(pair.reference), pair.corners_xy.tolist()) for pair in pairs]
        blocks = [(current, reference, x, y) for current, reference, corners in packed for x, y in corners]
        blocks_by_source[str(video)] = [blocks[index] for index in np.linspace(0, len(blocks) - 1, _BLOCKS).astype(int)]
    return blocks_by_source


def time_estimator(blocks_by_source: Mapping[str, list[_Block]]) -> Iterator[Row]:
    for name, blocks in blocks_by_source.items():
        estimates = simulate.estimate(simulate.extract_block_rows(*block) for block in blocks)
        for (current, reference, x, y), estimate in zip(blocks, estimates, strict=True):
            matches = search(current, reference, [(x, y)])
            if estimate[:3] != (*matches.vectors_xy[0], matches.sads[0]):
                raise FacewireError(f"the estimator and the software disagree on {name}; please report this")
        cycles = round(np.mean([estimate.cycles for estimate in estimates]))
        yield {"design": ESTIMATOR, "source": name, "blocks": len(blocks), "cycles": cycles}


def synthesise(directory: Path) -> Iterator[Row]:
    for name in ENGINE, ESTIMATOR:
        for cell, count in count_cells(name, directory).items():
            yield {"design": name, "cell": cell, "count": count}
