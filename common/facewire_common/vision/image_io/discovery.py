"""Lists and reads the photos in a directory tree, without loading an image library."""

import os
import unicodedata
from pathlib import Path

from facewire_common.errors import ConfigError, InvalidImageError

MAX_FILE_BYTES = 100_000_000
PHOTO_SUFFIXES = frozenset(
    ".jpg .jpeg .jpe .jfif .mpo .png .webp .gif .bmp .tif .tiff .avif .heic .heif .hif .pgm .ppm .pbm .pnm".split()  # noqa: SIM905
)

# Thumbnails and deleted files, left by Synology, QNAP, macOS's zip, Windows and fsck.
_SYSTEM_DIRECTORIES = frozenset(
    {"@eadir", "#recycle", "#snapshot", "@recycle", "@recently-snapshot", "__macosx", "$recycle.bin",
     "system volume information", "lost+found"}
)  # fmt: skip


def list_images(root: Path) -> list[Path]:
    """Return the files of `list_files` that have a photo's suffix."""
    return [path for path in list_files(root) if is_photo(path)]


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def list_files(root: Path) -> list[Path]:
    """Return every file under `root`, sorted by path. Raises ConfigError for a directory that cannot be read.

    Hidden and system files are omitted. Links are followed, and each directory is read once, so cycles end.
    """
    files: list[Path] = []
    seen: set[tuple[int, int]] = set()
    directories = [root]
    links: list[Path] = []
    # Symlinks are followed last, so that a photo is listed under its real path where it has one.
    while directories or links:
        directory = directories.pop() if directories else links.pop(0)
        try:
            status = directory.stat()
            if (status.st_dev, status.st_ino) in seen:
                continue
            seen.add((status.st_dev, status.st_ino))
            with os.scandir(directory) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            raise ConfigError(f"cannot read the directory {directory}: {error.strerror}") from None
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _SYSTEM_DIRECTORIES:
                continue
            path = directory / entry.name
            if not entry.is_symlink():
                if entry.is_dir():
                    directories.append(path)
                elif entry.is_file():
                    files.append(path)
            elif os.path.isdir(path):  # noqa: PTH112  (Path.is_dir raises where the target may not be read)
                # A symlink to an ancestor of the root would include all of the root's siblings.
                if not root.resolve().is_relative_to(path.resolve()):
                    links.append(path)
            elif os.path.isfile(path):  # noqa: PTH113
                files.append(path)
    return sorted(files)


def get_label(root: Path, path: Path) -> str | None:
    """The subdirectory of `root` that holds `path`, composed (macOS decomposes accents); None for a file in `root`."""
    parts = path.relative_to(root).parts
    return unicodedata.normalize("NFC", parts[0]) if len(parts) > 1 else None


def expand_photos(photos: list[str]) -> list[str]:
    """Files as they were given, and directories as the photos in them. Raises ConfigError for a directory with none."""
    files: list[str] = []
    for name in photos:
        found = [str(path) for path in list_images(Path(name))] if Path(name).is_dir() else [name]
        if not found:
            raise ConfigError(f"there are no photos in {name}")
        files += found
    return files


def check_file_size(length: int) -> None:
    if length > MAX_FILE_BYTES:
        raise InvalidImageError(f"the file is over the limit of {MAX_FILE_BYTES // 10**6} MB; save it as a JPEG")


def read_photo(path: Path) -> bytes:
    """The file's bytes. Raises InvalidImageError if it cannot be read or is over the limit."""
    try:
        with path.open("rb") as file:
            check_file_size(size := path.stat().st_size)
            # A pipe or a device reports no size, and may never end.
            data = file.read(size or MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidImageError(f"cannot read the file: {error.strerror}") from None
    check_file_size(len(data))
    return data
