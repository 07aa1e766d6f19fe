"""Infers the person of each photo in an upload from its directory's name or its file name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

DirectoryPath = tuple[str, ...]
"""The components of a path below the upload's root directory, which is `()`."""

# Frigate keeps faces that await review, of anybody, in this directory beside its people.
_FRIGATE_REVIEW_DIRECTORY = "train"
# Words that describe an image, an album or a collection, and so are no part of a person's name.
_GENERIC_WORDS = frozenset(
    """
    img image images dsc dscn dscf dcim pxl mvimg gopr dji pic pics picture pictures photo photos photograph foto fotos
    screenshot screen shot snapshot capture scan scans frame whatsapp fb received download downloads untitled unnamed
    unknown file copy edited cropped crops original originals thumbnail avatar portrait portraits headshot headshots
    selfie selfies profile front left right side glasses badge badges passport id face faces me old new misc other
    holiday holidays vacation work party wedding birthday family group camera test sample default placeholder logo
    people persons known staff employees team members students visitors contractors gallery flat enrol enroll
    """.split()  # noqa: SIM905
)
# As in "Ana_0002", "Ana (2)" and "Ana - Copy".
_COPY_SUFFIX = re.compile(r"([ _.-]*(\(\d{1,4}\)|(?<!\d)\d{1,4}|(?<![^ _-])copy))?$", re.IGNORECASE)


class Assignment(NamedTuple):
    name: str | None
    """The person's name. If `problem` is set, it is only a suggestion for the operator to confirm."""
    problem: str | None = None


def assign_directories(
    root_name: str, photo_counts: Mapping[DirectoryPath, int], depth: int | None = None
) -> dict[DirectoryPath, Assignment]:
    """Assign each directory that directly holds photos to a person.

    The root's subdirectories are people unless the names and counts suggest another layout, which is reported as a
    problem. `depth` states instead which level below the root is named after people.
    """
    subdirectories: dict[DirectoryPath, set[str]] = defaultdict(set)
    for path in photo_counts:
        for level, name in enumerate(path):
            subdirectories[path[:level]].add(name)
    has_people: dict[DirectoryPath, bool] = {
        path: _has_person_subdirectories(path[0], names, photo_counts.get(path, 0))
        for path, names in subdirectories.items()
        if len(path) == 1
    }
    is_root_person = _is_root_one_person(root_name, subdirectories[()], photo_counts.get((), 0))

    def assign(path: DirectoryPath) -> Assignment:
        if path[:1] == (_FRIGATE_REVIEW_DIRECTORY,):
            return Assignment(None, "'train' is Frigate's directory of unreviewed faces, not a person")
        if depth is None and is_root_person:
            return Assignment(root_name, f"{root_name!r} may hold one person's photos, or a directory for each person")
        if depth is None and has_people.get(path[:1]):
            problem = f"{path[0]!r} may be one person, or hold a directory for each person"
            return Assignment(path[1] if len(path) > 1 else None, problem)
        if len(path) < (depth or 1):
            return Assignment(None, "it is not in a person's directory")
        return Assignment(path[(depth or 1) - 1])

    # macOS decomposes accents in file names.
    return {
        path: Assignment(name and unicodedata.normalize("NFC", name), problem)
        for path, (name, problem) in zip(photo_counts, map(assign, photo_counts), strict=True)
    }


def assign_files(root_name: str, file_names: Collection[str], *, is_stated: bool = False) -> dict[str, Assignment]:
    """Assign each photo of a flat directory to the person whom it is named after.

    Unless `is_stated`, the result is empty if the directory may instead be one person's.
    """
    names = {file_name: _extract_name(file_name) for file_name in file_names}
    plausible_count = sum(name is not None and _outranks_directory(name, root_name) for name in names.values())
    if not is_stated and 2 * plausible_count < len(names):
        return {}
    return {
        key: Assignment(name, None if name else f"{key!r} is not named after a person") for key, name in names.items()
    }


def _split_words(name: str) -> list[str]:
    return [word for word in re.split(r"[\s_.,-]+", name) if word]


def _has_generic_word(name: str) -> bool:
    return not _GENERIC_WORDS.isdisjoint(_split_words(name.casefold()))


def _extract_name(file_name: str) -> str | None:
    stem = unicodedata.normalize("NFC", file_name).rpartition(".")[0][:255]
    name = _COPY_SUFFIX.sub("", _COPY_SUFFIX.sub("", stem, count=1), count=1).strip(" _-")
    words = _split_words(name.casefold())
    # One generic word may be a surname, as in "Ana New"; one at the start is a camera's or a program's prefix.
    is_generic = not words or words[0] in _GENERIC_WORDS
    is_code = any(map(str.isdigit, name)) or not any(map(str.isalpha, name)) or (name.isascii() and len(name) < 2)
    return None if is_generic or is_code else name


def _is_full_name(name: str) -> bool:
    words = name.replace("_", " ").split()
    return len(words) > 1 and all(word[0].isupper() for word in words)


def _outranks_directory(name: str, root_name: str) -> bool:
    """Whether a file's name is more likely to be the person's than its directory's is, unlike in `Ana/beach.jpg`."""
    if (
        not root_name
        or _has_generic_word(root_name)
        or _split_words(name.casefold()) == _split_words(root_name.casefold())
    ):
        return True
    if _is_full_name(root_name):
        return False
    return _is_full_name(name) or (not root_name[0].isupper() and not name[0].islower())


def _is_root_one_person(name: str, subdirectories: set[str], photo_count: int) -> bool:
    if not name:
        return False
    if _is_full_name(name) and (
        photo_count or all(not each[:1].isalpha() or each[:1].islower() for each in subdirectories)
    ):
        return True
    return photo_count >= len(subdirectories - {_FRIGATE_REVIEW_DIRECTORY}) and photo_count > 0


def _has_person_subdirectories(name: str, subdirectories: set[str], photo_count: int) -> bool:
    candidate_count = sum(not _is_album(subdirectory) for subdirectory in subdirectories)
    # A capitalised subdirectory of a lower-case directory is more likely a name than its parent is.
    is_inverted = name[:1].islower() and any(subdirectory[:1].isupper() for subdirectory in subdirectories)
    return is_inverted or candidate_count > min(photo_count, 1)


def _is_album(name: str) -> bool:
    """Whether a subdirectory is named like `2019` or `holiday`. Lower case is no evidence: `jack` is a person."""
    return not name[:1].isalpha() or _GENERIC_WORDS.issuperset(_split_words(name.casefold()))
