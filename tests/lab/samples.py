"""Directories of ORL faces, and the lab's commands run in this process."""

import functools
import json

from PIL import Image
from typer.testing import CliRunner

from facewire_lab.cli import app
from facewire_lab.orl import read_orl

orl = functools.cache(read_orl)


def write_people(root, people=10, photos=6):
    """`photos` is a count for everyone, or one for each person."""
    counts = [photos] * people if isinstance(photos, int) else photos
    for (name, pictures), count in zip(orl().items(), counts, strict=False):
        (root / name).mkdir(parents=True)
        for index, pixels in enumerate(pictures[:count]):
            Image.fromarray(pixels).save(root / name / f"{index}.png")
    return root


def lab(*arguments):
    result = CliRunner().invoke(app, ["lab", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def tables(*arguments):
    """The rows that a command prints with --json, by table."""
    found = {}
    for line in lab(*arguments, "--json").stdout.splitlines():
        row = json.loads(line)
        found.setdefault(row.pop("table"), []).append(row)
    return found
