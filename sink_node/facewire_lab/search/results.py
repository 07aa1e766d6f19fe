"""A search's report, and model directories for the networks on its frontier."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import tomli_w

from facewire_common.vision.network import Description, Layer, Norm, Pool, get_network_description
from facewire_common.vision.registry import build_network_tables
from facewire_common.vision.spec import ModelSpec
from facewire_lab import thesis
from facewire_lab.experiments.dataset import Dataset
from facewire_lab.experiments.summary import summarise
from facewire_lab.frontier import compute_pareto_frontier
from facewire_lab.report import Column, Report, Row, Section, Table
from facewire_lab.report.plots import INK, Series, plot
from facewire_lab.search.grid import Step, list_parameters, name_by_parameters
from facewire_lab.search.run import Candidate, Search
from facewire_lab.search.workers import Workers
from facewire_lab.study import Study

_MAX_COLOURS = 7


def search_networks(study: Study, steps: Sequence[Step], workers: Workers, model_directory: Path) -> Report:
    @cache
    def dataset_for(size: int) -> Dataset:
        # Any network of this size takes the same crops.
        layer = Layer(filters=1, filter_size=3, pool=Pool(size=3), norm=Norm(size=3))
        return study.load_dataset(
            study.with_network(Description(name="crops", size=size, norm=layer.norm, layers=(layer,)))
        )

    candidates = Search(dataset_for, study.protocol, workers, study.open_cache(), study.progress).run(steps)
    _write_models(candidates, study.spec, study.blobs, model_directory)
    return _build_report(candidates, study.get_facts())


def _build_report(candidates: Sequence[Candidate], facts: Row) -> Report:
    rows = _build_rows(candidates)
    best = compute_pareto_frontier(rows, "cpu_ms")
    steps = list(dict.fromkeys(row["step"] for row in rows))
    groups = {step: [row for row in rows if row["step"] == step] for step in steps}
    if len(groups) > _MAX_COLOURS:
        groups = {"networks": rows}
    series = [
        *(
            Series(step, step_rows, "cpu_ms", "accuracy", colour, "dots")
            for colour, (step, step_rows) in enumerate(groups.items())
        ),
        Series("frontier", best, "cpu_ms", "accuracy", INK, "steps"),
        Series(
            thesis.OPTIMAL,
            [row for row in rows if row["known_as"] == thesis.OPTIMAL],
            "cpu_ms",
            "accuracy",
            INK,
            "ring",
        ),
    ]
    columns = [
        Column("network", "Network"),
        Column("step", "Step"),
        Column("cpu_ms", "CPU ms", ".3f"),
        Column("accuracy", "Accuracy", ".2%"),
        Column("features", "Features", ","),
        Column("changes", f"Differences from {thesis.OPTIMAL}"),
    ]
    frontier_text = (
        "No faster network is as accurate as one of these. Each has a directory under models/, for --models. "
        "The best of many looks better than it is, so check it with facewire lab evaluate on other photos."
    )
    figure = plot("search", series, "CPU time per face (ms, one thread)", "Accuracy (%)")
    full_table = Table("networks", columns, sorted(rows, key=lambda row: -row["accuracy"]))
    return Report(
        "Model search",
        facts,
        [
            Section("The frontier", frontier_text, Table("frontier", columns, best), figure),
            Section(f"All {len(rows)} networks", table=full_table, printed=False),
        ],
    )


def _write_models(candidates: Sequence[Candidate], site: ModelSpec, blobs: dict[str, bytes], directory: Path) -> None:
    """A model directory for each network on the frontier, with the detector of `site` if it has one."""
    networks = {candidate.network.name: candidate.network for candidate in candidates}
    for row in compute_pareto_frontier(_build_rows(candidates), "cpu_ms"):
        target = directory / row["network"]
        target.mkdir(parents=True, exist_ok=True)
        tables: dict[str, Any] = build_network_tables(networks[row["network"]])
        if site.detector is not None:
            detector = tables["detector"] = site.detector.model_dump()
            if "sha256" in detector:
                detector["file"] = "detector.onnx"
                (target / "detector.onnx").write_bytes(blobs[detector.pop("sha256")])
        (target / "models.toml").write_text(tomli_w.dumps(tables), encoding="utf-8")


def _build_rows(candidates: Sequence[Candidate]) -> list[Row]:
    known = {name_by_parameters(get_network_description(name)).name: name for name in thesis.ACCURACY}
    optimal = list_parameters(get_network_description(thesis.OPTIMAL))
    rows = []
    for candidate in candidates:
        network, numbers = candidate.network, list_parameters(candidate.network)
        changes = [
            f"{name} {'none' if value is None else format(value, 'g')}"
            for name, value in numbers.items()
            if value != optimal.get(name)
        ]
        rows.append(
            {
                "network": network.name,
                "known_as": known.get(network.name),
                "step": candidate.step,
                "cpu_ms": candidate.cpu_ms,
                **summarise("accuracy", candidate.accuracies),
                "features": network.dimensions,
                "changes": ", ".join(changes) or "none",
                **numbers,
            }
        )
    return rows
