"""`facewire lab distil`."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, print_table

app = typer.Typer()


@app.command()
def distil(
    photos: Annotated[Path, typer.Argument(metavar="DIR", help="One subdirectory of whole photos for each person.")],
    teacher: Annotated[str, typer.Option(metavar="M", help="opencv, or a model directory with an ONNX embedder.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="For the weights.")] = Path("weights.npz"),
    blends: Annotated[int, typer.Option(min=0, metavar="N", help="Synthetic faces to learn from as well.")] = 21_000,
    directions: Annotated[
        int, typer.Option(min=128, max=16_384, metavar="N", help="Of the features, to regress on.")
    ] = 10_000,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="Decides the blends.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Train the projection that `builtin` uses, by regression onto a teacher's embedding."""
    from joblib import cpu_count

    from facewire_common.pretrained import write_codec
    from facewire_common.vision.registry import load_models
    from facewire_lab.distil.faces import read_faces
    from facewire_lab.distil.train import Trainer
    from facewire_sink.recognition import ExecutionContext

    student, teacher_models = load_models("builtin"), load_models(teacher)
    out.parent.mkdir(parents=True, exist_ok=True)
    with open_progress_bar() as progress:
        context = ExecutionContext(cpu_count(), progress)
        trainer = Trainer(student, teacher_models, context, seed)
        faces = read_faces(photos, student, teacher_models, context)
        trained = trainer.train(faces, blends, directions)
    write_codec(out, trained.codec)
    print_stderr(
        f"Wrote {out}, from {len(faces.labels):,} photos. On the {trained.held_out_person_count:,} held-out people:"
    )
    rows = [(*row, rate) for row, rate in zip(trained.codec.impostor_scores, trained.true_accept_rates, strict=True)]
    if as_json:
        for row in rows:
            print_json(dict(zip(("impostor_share", "cosine", "true_share"), row, strict=True)))
    else:
        cells = [[f"{impostor_rate:g}", f"{cosine:.3f}", f"{rate:.1%}"] for impostor_rate, cosine, rate in rows]
        print_table(["pairs of different people", "exceed the cosine", "as do pairs of one person"], cells)
