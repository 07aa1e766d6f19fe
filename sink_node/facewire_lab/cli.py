"""`facewire lab`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, print_table
from facewire_lab.distil.cli import app as distil
from facewire_lab.evolve.cli import app as evolve
from facewire_lab.rtl.cli import app as rtl

if TYPE_CHECKING:
    from facewire_lab.report import Report
    from facewire_lab.study import Study

app = typer.Typer()
lab = typer.Typer(no_args_is_help=True, help="Experiments on your own photos and video. They need no running sink.")
app.add_typer(lab, name="lab")
lab.add_typer(evolve, name="evolve")
lab.add_typer(distil)
lab.add_typer(rtl)

# The extractor of the builtin models, on face crops.
_THESIS_NETWORK = "fg11-ht-l2-opt"

Photos = Annotated[Path, typer.Argument(metavar="DIR", help="One subdirectory of photos for each person.")]
_MODELS_HELP = "builtin, opencv, a model directory, or a network such as fg11-ht-l3-1. Repeat it for several."
ImageFormats = Annotated[
    list[str] | None, typer.Option("--format", metavar="NAME", help="jpeg, webp or avif; repeatable. By default, all.")
]
DetectorChoice = Annotated[
    str, typer.Option(metavar="M", help="Models whose detector finds the faces in whole photos.")
]
Faces = Annotated[bool, typer.Option("--faces", help="The photos are face crops, as they must be with no detector.")]
Splits = Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="Random splits into training and test photos.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Decides the splits and any subset.")]
PerPerson = Annotated[int | None, typer.Option(min=2, metavar="N", help="Use only this many photos of each person.")]
Enrol = Annotated[
    int | None,
    typer.Option("--enrol", "--enroll", min=1, metavar="N", help="Photos of each to train on; by default 9 in 10."),
]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For the report, and the cache from which a run resumes.")]


@contextmanager
def _open_studies(
    photos: Path,
    models: Sequence[str],
    faces: bool,
    out: Path | None,
    *,
    splits: int = 1,
    seed: int = 0,
    per_person: int | None = None,
    enrol: int | None = None,
    open_set: bool = False,
    loose_are_people: bool = False,
) -> Iterator[list[Study]]:
    """Yield a study for each distinct value of `models`. All are loaded first, so that a bad value fails at once."""
    from facewire_common.errors import ConfigError
    from facewire_lab.experiments.dataset import Directory
    from facewire_lab.experiments.splits import Protocol
    from facewire_lab.study import Study

    if out is not None and out.resolve().is_relative_to(photos.resolve()):
        raise ConfigError(f"the plots in {out} would be taken for photos; give --out a directory outside {photos}")
    directory = Directory(photos, faces, per_person, seed, loose_are_people)
    with open_progress_bar() as progress:
        protocol = Protocol(splits, seed, enrol, open_set)
        yield [Study(directory, argument, protocol, out, progress) for argument in dict.fromkeys(models)]


def _write_report(report: Report, out: Path | None, as_json: bool) -> None:
    page_path = out and report.save(out)
    print_stderr(
        "; ".join(f"{name.replace('_', ' ')}: {report.facts[name]}" for name in ("photos", "splits", "first_split"))
    )
    if page_path:
        print_stderr(f"The report is {page_path}")
    report.print(as_json)


@lab.command()
def evaluate(
    photos: Photos,
    models: Annotated[
        list[str] | None, typer.Option(metavar="M", help=_MODELS_HELP, show_default=_THESIS_NETWORK)
    ] = None,
    faces: Faces = False,
    codec: Annotated[
        list[str] | None,
        typer.Option(
            "--codec", "--method", metavar="NAME", help="floats (the default), discriminant, pca or embedding."
        ),
    ] = None,
    components: Annotated[list[int] | None, typer.Option(min=1, metavar="K", help="Directions to keep.")] = None,
    step: Annotated[list[float] | None, typer.Option(metavar="Q", help="The quantiser's step.")] = None,
    quality: Annotated[
        list[int] | None, typer.Option(min=1, max=100, metavar="N", help="Send the test faces as images.")
    ] = None,
    formats: ImageFormats = None,
    open_set: Annotated[bool, typer.Option("--open-set", help="Keep a quarter of the people as strangers.")] = False,
    splits: Splits = 10,
    seed: Seed = 0,
    per_person: PerPerson = None,
    enrol: Enrol = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Write a report, and a cache to resume from.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure rate and accuracy by the thesis's protocol. --codec, --components, --step and --quality repeat."""
    from facewire_common.errors import ConfigError
    from facewire_lab.evaluate import choose_settings, evaluate_settings
    from facewire_lab.experiments.settings import CodedImage, parse_image_formats

    if formats and not quality:
        raise ConfigError("--format needs at least one --quality")
    image_formats = parse_image_formats(formats or []) if quality else []
    images = [CodedImage(value, format=name) for name in image_formats for value in quality or []]
    with _open_studies(
        photos,
        models or [_THESIS_NETWORK],
        faces,
        out,
        splits=splits,
        seed=seed,
        per_person=per_person,
        enrol=enrol,
        open_set=open_set,
    ) as studies:
        plans = [
            (study, choose_settings(codec or [], components or [], step or [], images, study.has_embedding))
            for study in studies
        ]
        report = evaluate_settings(plans)
    _write_report(report, out, as_json)


@lab.command()
def reproduce(
    photos: Photos,
    models: DetectorChoice = _THESIS_NETWORK,
    faces: Faces = False,
    splits: Splits = 10,
    seed: Seed = 0,
    per_person: PerPerson = None,
    out: Out = Path("lab-reproduce"),
    as_json: JsonFlag = False,
) -> None:
    """Rebuild the tables and figures of Bondi's thesis, beside the published ones."""
    from facewire_lab import reproduce as experiment

    with _open_studies(photos, [models], faces, out, splits=splits, seed=seed, per_person=per_person) as [study]:
        report = experiment.reproduce(study)
    _write_report(report, out, as_json)


@lab.command()
def compare(
    photos: Photos,
    models: Annotated[list[str] | None, typer.Option(metavar="M", help=_MODELS_HELP, show_default="builtin")] = None,
    faces: Faces = False,
    formats: ImageFormats = None,
    budget: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Bytes of payload a face, such as 40, or such as 5MB/month.")
    ] = None,
    faces_per_day: Annotated[
        int | None, typer.Option(min=1, max=10**9, metavar="N", help="For a budget with a period.")
    ] = None,
    cpu_watts: Annotated[
        float | None, typer.Option(metavar="W", help="The node's extra power while computing.")
    ] = None,
    radio_watts: Annotated[float | None, typer.Option(metavar="W", help="The radio's power while sending.")] = None,
    radio_kbps: Annotated[float | None, typer.Option(metavar="RATE", help="Kilobits that it sends a second.")] = None,
    slowdown: Annotated[
        float, typer.Option(metavar="X", help="How many times slower the node is than this machine.")
    ] = 1,
    overhead_bytes: Annotated[
        int,
        typer.Option(max=10**9, metavar="N", help="Headers and acknowledgement for each face, for energy and budget."),
    ] = 100,
    splits: Splits = 3,
    seed: Seed = 0,
    per_person: PerPerson = None,
    enrol: Enrol = None,
    out: Out = Path("lab-compare"),
    as_json: JsonFlag = False,
) -> None:
    """Compare sending features with sending images, and recommend a setting for a budget."""
    from facewire_common.config import validate
    from facewire_lab.compare import compare_modes
    from facewire_lab.costs import Hardware, parse_allowance
    from facewire_lab.experiments.settings import parse_image_formats

    options = {"cpu_watts": cpu_watts, "radio_watts": radio_watts, "radio_kbps": radio_kbps, "slowdown": slowdown}
    hardware = validate(Hardware, {**options, "overhead_bytes": overhead_bytes}, "the node's hardware options")
    allowance = None if budget is None else parse_allowance(budget, faces_per_day, overhead_bytes)
    image_formats = parse_image_formats(formats or [])
    with _open_studies(
        photos, models or ["builtin"], faces, out, splits=splits, seed=seed, per_person=per_person, enrol=enrol
    ) as studies:
        report = compare_modes(studies, image_formats, hardware, allowance)
    _write_report(report, out, as_json)


@lab.command()
def search(
    photos: Photos,
    grid: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, the thesis's five steps.")] = None,
    models: DetectorChoice = _THESIS_NETWORK,
    faces: Faces = False,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, max=256, metavar="N", help="Processes here; one a core.")] = None,
    splits: Splits = 3,
    seed: Seed = 0,
    per_person: PerPerson = 30,
    out: Out = Path("lab-search"),
    as_json: JsonFlag = False,
) -> None:
    """Search Bondi's family of networks for the best accuracy in a given time."""
    from facewire_lab.search.grid import THESIS_GRID, read_grid
    from facewire_lab.search.results import search_networks
    from facewire_lab.search.workers import open_workers

    steps = read_grid(grid or THESIS_GRID)
    with (
        _open_studies(photos, [models], faces, out, splits=splits, seed=seed, per_person=per_person) as [study],
        open_workers(scheduler, jobs) as workers,
    ):
        report = search_networks(study, steps, workers, out / "models")
    _write_report(report, out, as_json)


@lab.command("walks")
def score_walks(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Holds video.mp4, gallery/PERSON/ and faces.csv.")],
    models: Annotated[str, typer.Option(metavar="M", help="opencv, builtin or a model directory.")] = "opencv",
    enrol: Annotated[
        Literal["all", "odd", "even"],
        typer.Option("--enrol", "--enroll", help="Enrol only every other person, so that the rest are strangers."),
    ] = "all",
    baseline: Annotated[bool, typer.Option(help="Also run a plain OpenCV loop. It needs the opencv models.")] = True,
    as_json: JsonFlag = False,
) -> None:
    """Score a labelled video of people who walk past a camera, beside a plain OpenCV loop."""
    from facewire_lab.walks.run import compare_methods
    from facewire_lab.walks.scoring import load_walk

    rows = compare_methods(load_walk(directory, enrol), models, with_baseline=baseline)
    if as_json:
        for row in rows:
            print_json(row)
    else:
        measures = [key for key in rows[0] if key != "method"]
        print_table(
            ["", *(row["method"] for row in rows)],
            ([key.replace("_", " "), *(row[key] for row in rows)] for key in measures),
        )


@lab.command()
def calibrate(
    photos: Annotated[Path, typer.Argument(metavar="DIR", help="A subdirectory, or a single photo, for each person.")],
    models: Annotated[str, typer.Option(metavar="M", help="A model directory with an ONNX embedder, or opencv.")],
    faces: Faces = False,
    as_json: JsonFlag = False,
) -> None:
    """Measure an embedder's impostor_cosine table on photos of different people, and print the line for models.toml."""
    from facewire_lab import calibrate as experiment

    with _open_studies(photos, [models], faces, None, per_person=1, loose_are_people=True) as [study]:
        result = experiment.calibrate(study)
    if as_json:
        print_json(result)
    else:
        print_stderr(f"Put these lines under [extractor] in {Path(models) / 'models.toml'}:")
        print(f"# [share of pairs of different people, the cosine that they exceed]; {result['people']:,} people.")
        print(result["line"])
