"""Relative links and anchors in the documentation, and the documentation paths that source files cite."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
SOURCE_DIRECTORIES = ("common", "sensor_node", "sink_node", "deploy")
SOURCE_SUFFIXES = {".py", ".js", ".md", ".yml", ".service"}


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_broken_links(page):
    broken_links = []
    for link in re.findall(r"\]\((?![a-z]+:)([^)\s]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


def test_missing_files_and_anchors_are_detected(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `[camera]` table\n```sh\n# comment\n```\n"
        "[a](#the-camera-table) [b](page.md#comment) [c](missing.md) [d](https://example.org/#e)\n"
    )
    assert find_broken_links(page) == ["page.md#comment", "missing.md"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_relative_links_resolve(page):
    assert find_broken_links(page) == []


def test_pages_cited_in_source_files_exist():
    citations = {
        (str(path.relative_to(ROOT)), cited_path)
        for directory in SOURCE_DIRECTORIES
        for path in (ROOT / directory).rglob("*")
        if path.suffix in SOURCE_SUFFIXES
        for cited_path in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(encoding="utf-8"))
    }
    assert citations
    assert [(source, cited_path) for source, cited_path in sorted(citations) if not (ROOT / cited_path).exists()] == []
