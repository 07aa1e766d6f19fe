"""`facewire enroll` and `facewire identify`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from facewire_common.cli.output import JsonFlag, open_progress_bar, print_json, print_stderr, sanitise_text
from facewire_common.errors import ConfigError, InvalidImageError
from facewire_common.vision.image_io.discovery import expand_photos, is_photo, list_files, read_photo
from facewire_sink.cli.base import Item, connect, print_items
from facewire_sink.cli.codec import print_codec_warnings
from facewire_sink.cli.people import FORCE_HINT, ForceFlag
from facewire_sink.cli.search import offer_earlier_visits
from facewire_sink.gallery.photo_layout import Assignment, assign_directories, assign_files

app = typer.Typer()
FacesFlag = Annotated[bool, typer.Option("--faces", help="The images are already face crops.")]
_PHOTOS_PER_UPLOAD = 100
_BYTES_PER_UPLOAD = 100_000_000
_REQUEST_BATCH_SIZE = 4
_LAYOUT_HINT = (
    "give --name for one person's photos, or --depth N if the directories N levels down are people (0: the files)"
)


def _assign_photos(root: Path, photos: list[Path], name: str | None, depth: int | None) -> dict[Path, Assignment]:
    if name is not None:
        return dict.fromkeys(photos, Assignment(name))
    directories = {path: path.relative_to(root).parts[:-1] for path in photos}
    if depth == 0 or (depth is None and not any(directories.values())):
        by_file = assign_files(root.resolve().name, [path.name for path in photos], is_stated=depth == 0)
        if by_file:
            return {path: by_file[path.name] for path in photos}
    assignments = assign_directories(root.resolve().name, Counter(directories.values()), depth)
    return {path: assignments[directory] for path, directory in directories.items()}


def _plan_uploads(names: dict[Path, str]) -> Iterator[list[Path]]:
    """Keep each person's photos in one upload, where the sink can compare them all.

    Too many for that are interleaved, so that the first upload is a sample of them all and not just one album.
    """
    paths_by_name: dict[str, list[Path]] = defaultdict(list)
    for path, name in names.items():
        paths_by_name[name].append(path)
    sizes = {path: path.stat().st_size for path in names}

    def exceeds_limits(paths: list[Path]) -> bool:
        return len(paths) > _PHOTOS_PER_UPLOAD or sum(sizes[path] for path in paths) > _BYTES_PER_UPLOAD

    def split_photos(paths: list[Path]) -> list[list[Path]]:
        if len(paths) > 1 and exceeds_limits(paths):
            return split_photos(paths[::2]) + split_photos(paths[1::2])
        return [paths]

    upload: list[Path] = []
    for paths in paths_by_name.values():
        for part in split_photos(paths):
            if upload and exceeds_limits(upload + part):
                yield upload
                upload = []
            upload += part
    if upload:
        yield upload


def _build_refusal(path: Path, name: str | None, reason: str, code: str) -> Item:
    outcome = {"status": "refused", "reason": reason, "code": code, "photo_id": None, "looks_like": None}
    return {"file": str(path), "person": name, **outcome}


def _upload_photos(assignments: dict[Path, Assignment], parameters: dict[str, bool]) -> Iterator[Item]:
    client = connect()
    names: dict[Path, str] = {}
    for path, (name, problem) in assignments.items():
        if problem or name is None:
            yield _build_refusal(path, None, f"{problem}; {_LAYOUT_HINT}", "ambiguous_layout")
        elif name.encode(errors="replace").decode() != name:
            yield _build_refusal(path, name, "the name is not UTF-8; rename its file or directory", "invalid_argument")
        else:
            names[path] = name
    for upload in _plan_uploads(names):
        contents: dict[Path, bytes] = {}
        for path in upload:
            try:
                contents[path] = read_photo(path)
            except InvalidImageError as error:
                yield _build_refusal(path, names[path], str(error), error.code)
        if contents:
            files = [("file", (path.name.encode(errors="replace").decode(), data)) for path, data in contents.items()]
            replies = client.call(
                "POST", "/people", parameters, files=files, data={"name": [*map(names.get, contents)]}
            )
            yield from ({**reply, "file": str(path)} for path, reply in zip(contents, replies, strict=True))


def _print_result(result: Item) -> None:
    if result["status"] == "refused":
        hint = f"; {FORCE_HINT}" if result["code"] == "identity_mismatch" else ""
        print(sanitise_text(f"Refused {result['file']}: {result['reason']}{hint}"))
    elif result["looks_like"]:
        print(
            sanitise_text(f"Warning: {result['file']} looks like {result['looks_like']}, not only {result['person']}")
        )


@app.command()
def enroll(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="One subdirectory per person, or photos like Name.jpg.")
    ],
    faces: FacesFlag = False,
    name: Annotated[str | None, typer.Option(help="DIR is one person's directory, or one photo, of this name.")] = None,
    depth: Annotated[
        int | None,
        typer.Option(
            min=0, metavar="N", help="The directories N levels below DIR are named after people; with 0, the files are."
        ),
    ] = None,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Enrol people from their photos."""
    if name is not None and depth is not None:
        raise ConfigError("give --name or --depth, not both")
    photos, suffix_counts = [directory], Counter[str]()
    if not directory.is_file():
        files = list_files(directory)
        photos = list(filter(is_photo, files))
        suffix_counts.update(path.suffix.lower() or "no suffix" for path in files if not is_photo(path))
    if suffix_counts:
        summary = ", ".join(f"{count} {suffix}" for suffix, count in suffix_counts.most_common())
        noun = "file that is not a photo" if suffix_counts.total() == 1 else "files that are not photos"
        message = sanitise_text(f"Skipped {suffix_counts.total()} {noun}: {summary}.")
        (print_stderr if as_json else print)(message)
    if not photos:
        raise ConfigError(
            f"there are no photos in {directory}; it should hold a subdirectory of photos for each person"
        )
    assignments = _assign_photos(directory.parent if directory.is_file() else directory, photos, name, depth)
    results: list[Item] = []
    try:
        with open_progress_bar() as progress:
            progress("Enrolling", 0, len(photos))
            for result in _upload_photos(assignments, {"faces": faces, "force": force}):
                results.append(result)
                progress("Enrolling", len(results), len(photos))
    finally:
        for result in sorted(results, key=lambda result: Path(result["file"])):
            (print_json if as_json else _print_result)(result)
    counts = Counter(result["status"] for result in results)
    if counts["refused"] == len(results):
        raise InvalidImageError(f"none of the {len(results)} photos could be used")
    print_codec_warnings(connect().call_with_progress("POST", "/codec/refresh"))
    if not as_json:
        people = {result["person"] for result in results if result["status"] == "enrolled"}
        photo_noun = "photo" if counts["enrolled"] == 1 else "photos"
        person_noun = "person" if len(people) == 1 else "people"
        print(
            f"Enrolled {counts['enrolled']} {photo_noun} of {len(people)} {person_noun}; "
            f"{counts['duplicate']} already there, {counts['refused']} refused."
        )
        offer_earlier_visits(people)


@app.command()
def identify(
    photos: Annotated[list[str], typer.Argument(metavar="PHOTO...", help="Photos, or directories of them.")],
    faces: FacesFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Name the faces in photos. Nothing is logged."""
    from facewire_common.runtime.concurrency import parallel_map
    from facewire_sink.cli.client import RefusedError

    files, client = expand_photos(photos), connect()
    failures: list[str] = []

    def identify_photo(file: str) -> dict[str, Any]:
        try:
            reply = client.call(
                "POST", "/identify", {"faces": faces}, files={"file": ("photo", read_photo(Path(file)))}
            )
        except (InvalidImageError, RefusedError) as error:
            if isinstance(error, RefusedError) and error.status != 415:
                raise
            failures.append(file)
            print_stderr(f"facewire: {file}: {error}")
            return {"file": file, "faces": [], "error": str(error)}
        return {"file": file, "faces": reply["faces"]}

    def identify_photos() -> Iterator[dict[str, Any]]:
        with parallel_map(identify_photo, files, _REQUEST_BATCH_SIZE) as results, open_progress_bar() as progress:
            for done, reply in enumerate(results):
                progress("Identifying", done, len(files))
                yield reply

    header = ("file", "box", "person", "candidate", "score", "threshold", "quality")
    rows = (
        {**dict.fromkeys(header), "file": reply["file"], **face}
        | ({"person": "face unclear"} if face.get("low_quality") else {})
        | ({"person": "expired"} if face.get("expired_person") else {})
        for reply in identify_photos()
        for face in reply["faces"] or [{}]
    )
    print_items(identify_photos() if as_json else rows, as_json, header)
    if failures:
        raise typer.Exit(1)
