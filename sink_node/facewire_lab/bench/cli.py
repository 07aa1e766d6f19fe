"""`facewire bench`. Each comparison is made side by side, in one run."""

import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_table
from facewire_common.errors import ConfigError

app = typer.Typer()
bench = typer.Typer()
app.add_typer(bench, name="bench")
Models = Annotated[str, typer.Option(help="builtin, opencv, or a directory with a models.toml.")]
Url = Annotated[str | None, typer.Option(metavar="URL", help="An empty PostgreSQL database. Drop it afterwards.")]


def _print_rows(rows: Sequence[Mapping[str, object]], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print_json(row)
    else:
        cells = (
            [f"{cell:.4g}" if isinstance(cell, float) and cell < 1e4 else cell for cell in row.values()] for row in rows
        )
        print_table(list(rows[0]), cells)
        print()


@bench.callback(invoke_without_command=True)
def time_models(
    context: typer.Context,
    models: Models = "opencv",
    network: Annotated[str | None, typer.Option(help="Time one of Bondi's networks, such as fg11-ht-l2-opt.")] = None,
    onnx: Annotated[Path | None, typer.Option(help="Bondi's network as ONNX; by default one is built.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Time what a site runs on each face, beside other engines. Subcommands time the other stages."""
    if context.invoked_subcommand is not None:
        return
    if network or onnx:
        from facewire_lab.bench import extractor

        _print_rows(extractor.measure_engines(onnx, network or extractor.NETWORK), as_json)
        _print_rows(extractor.measure_layers(network or extractor.NETWORK), as_json)
    else:
        from facewire_lab.bench import embedder

        for table in embedder.measure_embedder(models):
            _print_rows(table, as_json)


@bench.command()
def detector(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Images, and an eyes.csv of file, x1, y1, x2, y2.")],
    min_face: Annotated[int, typer.Option(min=16, max=1000, help="The smallest face, in pixels.")] = 20,
    thesis: Annotated[bool, typer.Option("--thesis", help="Also run the thesis's own recipe, which is slow.")] = False,
    repeats: Annotated[int, typer.Option(min=1, max=100, help="Timings of each image.")] = 3,
    as_json: JsonFlag = False,
) -> None:
    """Score and time the built-in detector against Viola-Jones."""
    from facewire_lab.bench import detector

    _print_rows(detector.measure_detectors(directory, min_face, thesis=thesis, repeats=repeats), as_json)


@bench.command()
def video(file: Path, models: Models = "opencv", as_json: JsonFlag = False) -> None:
    """Time the tracker against detecting and embedding on every frame."""
    from facewire_lab.bench import video

    _print_rows(video.measure_pipeline(file, models), as_json)


@bench.command()
def ingest(
    models: Models = "opencv",
    people: Annotated[int, typer.Option(min=2)] = 1000,
    nodes: Annotated[int, typer.Option(min=200, max=5000)] = 1000,
    seconds: Annotated[int, typer.Option(min=1, help="For each of the two loads.")] = 20,
    database: Url = None,
    sinks: Annotated[int, typer.Option(min=1, max=8, help="How many share that database.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Load a sink that has one core. Its database goes in the current directory, so that the disk is a real one."""
    from facewire_lab.bench import ingest

    _print_rows(ingest.measure_ingest(models, people, nodes, seconds, database, sinks), as_json)


@bench.command("rules")
def measure_rules(
    models: Models = "opencv",
    count: Annotated[int, typer.Option(min=2, max=500, help="How many rules.")] = 100,
    seconds: Annotated[float, typer.Option(min=0.1, help="For each of 25 rounds.")] = 4,
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare ingest with and without rules on one core, and time a rule's message to a local receiver."""
    from facewire_lab.bench import rules

    _print_rows(rules.measure_rules(models, count, seconds, database), as_json)


@bench.command()
def events(
    count: Annotated[int, typer.Option(min=1)] = 10_000_000,
    nodes: Annotated[int, typer.Option(min=1)] = 100,
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Time event pages and stats over a long log, which takes about 2 GB in the current directory."""
    from facewire_lab.bench import events

    with open_progress_bar() as progress:
        rows = events.measure_queries(count, nodes, progress, database)
    _print_rows(rows, as_json)


@bench.command()
def attendance(
    count: Annotated[int, typer.Option(min=1, help="Events in the log.")] = 10_000_000,
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Time a month's attendance for 1,000 people. The log takes about 0.2 GB a million events in this directory."""
    from facewire_lab.bench.attendance import measure_attendance

    with open_progress_bar() as progress:
        rows = measure_attendance(count, progress, database)
    _print_rows(rows, as_json)


@bench.command()
def search(
    count: Annotated[int, typer.Option(min=1000, help="Events in the log.")] = 1_000_000,
    models: Models = "opencv",
    database: Url = None,
    as_json: JsonFlag = False,
) -> None:
    """Time a search of a long log, which takes about 0.3 GB a million events in the current directory."""
    from facewire_lab.bench import search

    with open_progress_bar() as progress:
        rows = search.measure_search(count, models, progress, database)
    _print_rows(rows, as_json)


@bench.command()
def console(
    models: Models = "opencv", count: Annotated[int, typer.Option(min=1)] = 1_000_000, as_json: JsonFlag = False
) -> None:
    """Time each page of the console in Chromium, over a long log."""
    if not (find_spec("playwright") and (chromium := shutil.which("chromium"))):
        raise ConfigError("this benchmark needs chromium on the PATH, and `pip install playwright`")
    from facewire_lab.bench import console

    with open_progress_bar() as progress:
        rows = console.measure_page_loads(chromium, models, count, progress)
    _print_rows(rows, as_json)


@bench.command()
def paths(
    photos: Annotated[Path, typer.Argument(metavar="DIR", help="Whole photos, in a subdirectory for each person.")],
    models: Models = "opencv",
    people: Annotated[int, typer.Option(min=10, help="In the usual site. The large one has ten times as many.")] = 30,
    scenario: Annotated[list[str] | None, typer.Option(help="recognition or operations; by default both.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Time every feature through each interface, with peak memory, in the current directory."""
    from facewire_lab.bench.paths import tour

    for name in scenario or ("recognition", "operations"):
        with open_progress_bar() as progress:
            rows = tour.measure_paths(name, photos, models, people, progress)
        _print_rows(rows, as_json)


@bench.command()
def motion(
    videos: list[Path],
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Search one frame in this many.")] = 1,
    as_json: JsonFlag = False,
) -> None:
    """Count what the binary block search saves against a full search."""
    from facewire_lab.bench import motion

    _print_rows(motion.measure_searches(videos, every), as_json)


@bench.command()
def gate(file: Path, models: Models = "opencv", as_json: JsonFlag = False) -> None:
    """Time a sensor's work after decoding, with the motion gate and without."""
    from facewire_lab.bench import gate

    _print_rows(gate.measure_gate(file, models), as_json)


@bench.command()
def idle(
    file: Annotated[Path, typer.Argument(help="A video whose first frame shows an empty scene.")],
    models: Models = "opencv",
    seconds: Annotated[int, typer.Option(min=2, max=3600, help="The length of the scene.")] = 60,
    as_json: JsonFlag = False,
) -> None:
    """Time a sensor on an empty 1080p scene with a key frame every 2 s, against merely decoding it."""
    from facewire_lab.bench import idle

    _print_rows(idle.measure_idle_cpu(file, models, seconds), as_json)


@bench.command()
def thumbnails(
    source: Annotated[Path | None, typer.Argument(help="A video or a directory; by default the ORL faces.")] = None,
    models: Models = "opencv",
    count: Annotated[int, typer.Option(min=1, max=5000, help="How many to fetch.")] = 100,
    as_json: JsonFlag = False,
) -> None:
    """Measure the size of thumbnails, and the time to fetch each from a connected node."""
    from facewire_lab.bench.thumbnails import measure_thumbnails

    _print_rows([measure_thumbnails(source, models, count)], as_json)


@bench.command()
def codec(as_json: JsonFlag = False) -> None:
    """Time coding a face with each kind of codec."""
    from facewire_lab.bench import codec

    _print_rows(codec.measure_codecs(), as_json)


@bench.command()
def matching(as_json: JsonFlag = False) -> None:
    """Time matching, enrolling and training, for 100 to 10,000 people."""
    from facewire_lab.bench import matching

    _print_rows(matching.measure_matching(), as_json)
