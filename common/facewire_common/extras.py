"""Tells the user how to install an extra that is missing."""

import json
import shlex
import sys
from importlib.metadata import distribution

# Every extra includes ONNX Runtime, which has no build for a later version.
_MAX_PYTHON_VERSION = (3, 14)


def build_requirement(extra: str, direct_url_json: str | None) -> str:
    """The requirement that adds `extra` from the origin that the installer recorded in direct_url.json (PEP 610)."""
    if direct_url_json is None:
        return f"facewire[{extra}]"
    origin = json.loads(direct_url_json)
    vcs = origin.get("vcs_info")
    url = f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}" if vcs else origin["url"]
    return f"facewire[{extra}] @ {url}"


def format_install_advice(extra: str) -> str:
    """A command that installs `extra`, with the Python version that it needs if this one is too new."""
    requirement = shlex.quote(build_requirement(extra, distribution("facewire").read_text("direct_url.json")))
    if sys.version_info[:2] <= _MAX_PYTHON_VERSION:
        return f"run: pip install {requirement}"
    version = ".".join(map(str, _MAX_PYTHON_VERSION))
    return (
        f"it requires Python {version} or older, for ONNX Runtime. Uninstall this copy, and run: "
        f"uv tool install --python {version} {requirement}"
    )
