"""The `facewire detect` command, which finds the faces in image files."""

from pathlib import Path
from typing import Annotated

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, print_table

app = typer.Typer()


@app.command("detect")
def detect_faces(
    photos: Annotated[list[str], typer.Argument(metavar="PHOTO...", help="Photos, or directories of them.")],
    models: Annotated[str, typer.Option(help="builtin, opencv, or a directory with a models.toml.")] = "opencv",
    as_json: JsonFlag = False,
) -> None:
    """Find the faces in photos. Needs no sink."""
    from facewire_common.datatypes import Detections
    from facewire_common.errors import ConfigError, InvalidImageError
    from facewire_common.runtime.concurrency import get_cpu_count, parallel_map
    from facewire_common.vision.image_io.discovery import expand_photos, read_photo
    from facewire_common.vision.photos import locate_faces
    from facewire_common.vision.registry import load_models

    files = expand_photos(photos)
    loaded_models = load_models(models)
    if not loaded_models.spec.has_detector:
        raise ConfigError(
            f"the {loaded_models.spec.name} models have no face detector; "
            "use builtin, opencv or a directory with a [detector]"
        )

    def locate_in_file(file: str) -> Detections | InvalidImageError:
        try:
            return locate_faces(loaded_models, read_photo(Path(file)))
        except InvalidImageError as error:
            return error.with_traceback(None)

    rows: list[tuple[object, ...]] = []
    failure_count = 0
    with open_progress_bar() as progress, parallel_map(locate_in_file, files, get_cpu_count()) as results:
        for done_count, (file, detections) in enumerate(zip(files, results, strict=True)):
            progress("Detecting", done_count, len(files))
            if isinstance(detections, InvalidImageError):
                failure_count += 1
                print_stderr(f"facewire: {file}: {detections}")
                if as_json:
                    print_json({"file": file, "faces": [], "error": str(detections)})
                continue
            faces = [(detections.box(index), score) for index, score in enumerate(detections.scores.tolist())]
            if as_json:
                print_json({"file": file, "faces": [{"box": box, "score": round(score, 4)} for box, score in faces]})
            else:
                rows += [(file, *box, f"{score:.2f}") for box, score in faces] or [(file, *[None] * 5)]
    if rows:
        print_table(("file", "x1", "y1", "x2", "y2", "score"), rows)
    if failure_count:
        raise typer.Exit(1)
