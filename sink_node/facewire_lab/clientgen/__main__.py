"""Rewrites the generated modules of the `facewire` package in a clone."""

import subprocess
import sys
from pathlib import Path

import facewire
from facewire_lab.clientgen.modules import build_schema, render_modules


def main() -> None:
    for file_name, source in render_modules(build_schema()).items():
        path = Path(facewire.__file__).with_name(file_name)
        path.write_text(source, encoding="utf-8")
        subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    main()
