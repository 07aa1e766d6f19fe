"""`facewire lab evolve`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, print_table

if TYPE_CHECKING:
    from facewire_common.datatypes import Progress
    from facewire_lab.evolve.photos import Photos

app = typer.Typer(no_args_is_help=True, help="Train the built-in face detector. Every run resumes from its --out.")

Crops = Annotated[Path, typer.Option(metavar="FILE", help="An .npz file of grey face crops, as the array `faces`.")]
Portraits = Annotated[Path, typer.Option(metavar="DIR", help="One subdirectory of photos for each person.")]
Scenes = Annotated[Path, typer.Option(metavar="DIR", help="Images without faces.")]
Teacher = Annotated[str, typer.Option(metavar="M", help="Models whose detector labels the faces.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For the weights, the labels and the checkpoints.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N")]


def _load_photos(
    crops: Path, portraits: Path, scenes: Path, teacher: str, out: Path, progress: Progress
) -> tuple[Photos, Photos]:
    from facewire_lab.evolve.photos import Sources, read_photos

    out.mkdir(parents=True, exist_ok=True)
    return read_photos(Sources(crops, portraits, scenes, teacher), out / "labels.npz", progress)


def _print_rows(rows: list[dict[str, float]], as_json: bool) -> None:
    if as_json:
        for row in rows:
            print_json(row)
    else:
        print_table(list(rows[0]), ([f"{cell:.5g}" for cell in row.values()] for row in rows))


@app.command()
def neat(
    crops: Crops,
    portraits: Portraits,
    scenes: Scenes,
    out: Out,
    teacher: Teacher = "opencv",
    seeded: Annotated[
        bool, typer.Option("--seeded/--minimal", help="Start with neurons for the face, eyes and mouth, or with none.")
    ] = True,
    population: Annotated[int, typer.Option(min=10, max=2000, metavar="N")] = 150,
    generations: Annotated[int, typer.Option(min=1, metavar="N", help="In all; raise it to go on.")] = 2400,
    bootstrap_every: Annotated[
        int, typer.Option(min=1, metavar="N", help="Generations between additions of false faces.")
    ] = 400,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Evolve an ensemble of three networks, as Larkin's thesis does."""
    from facewire_lab.evolve.evolution import Evolution, EvolutionConfig
    from facewire_lab.evolve.plot import plot_progress

    with open_progress_bar() as progress:
        photos = _load_photos(crops, portraits, scenes, teacher, out, progress)
        evolution = Evolution(*photos, out, EvolutionConfig(seeded, population, bootstrap_every, seed))
        evolution.run(generations, progress)
    plot_progress(evolution.records, bootstrap_every, out / "progress.png")
    _print_rows([evolution.records[-1]._asdict()], as_json)
    print_stderr(f"Wrote {evolution.file} and {out / 'progress.png'}.")


@app.command()
def cascade(
    crops: Crops,
    portraits: Portraits,
    scenes: Scenes,
    out: Out,
    teacher: Teacher = "opencv",
    effort: Annotated[float, typer.Option(min=0.001, max=100, help="Scales the number of examples.")] = 1.0,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train the cascade and the landmark locator that `builtin` uses."""
    from threadpoolctl import threadpool_limits

    from facewire_lab.evolve.cascade import CascadeTraining

    # The products are too small to gain from threads.
    with open_progress_bar() as progress, threadpool_limits(1):
        training = CascadeTraining(*_load_photos(crops, portraits, scenes, teacher, out, progress), out, seed, effort)
        training.run(progress)
        result = training.validate()
    _print_rows([result], as_json)
    print_stderr(f"Wrote {training.file}.")


@app.command()
def spline(out: Out, seed: Seed = 0, as_json: JsonFlag = False) -> None:
    """Search for the knots of the sigmoid's splines, and report their errors."""
    from facewire_common.vision.evolved.spline import SPLINES_FILE
    from facewire_lab.evolve.knots import measure_spline_errors, write_splines

    out.mkdir(parents=True, exist_ok=True)
    splines = write_splines(out / SPLINES_FILE, seed)
    _print_rows(
        [{"segments": segments, **measure_spline_errors(found)._asdict()} for segments, found in splines.items()],
        as_json,
    )
    print_stderr(f"Wrote {out / SPLINES_FILE}.")
