"""Every relative link of the manual leads to a file and a heading that exist."""

import os
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*MANUAL, *ROOT.glob("*.md"), ROOT / "deploy/examples/README.md"]


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.+)$", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The file and the anchor, which may be empty, of each relative link."""
    for target in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def broken_links_of(page):
    for file, anchor in links_of(page):
        if not file.exists() or (anchor and anchor not in anchors_of(file)):
            yield f"{page.name}: {os.path.relpath(file, page.parent)}#{anchor}"


def test_a_missing_file_and_a_missing_heading_are_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text(
        "## 1. Slurm's `run`\n[ok](#1-slurms-run) [ok](https://example.org) [no](b.md) [no](a.md#run)\n"
    )
    assert list(broken_links_of(page)) == ["a.md: b.md#", "a.md: a.md#run"]


def test_every_link_leads_somewhere():
    assert [link for page in PAGES for link in broken_links_of(page)] == []


def test_the_index_leads_to_every_page():
    index = ROOT / "docs/README.md"
    assert set(MANUAL) - {file for file, _ in links_of(index)} == {index}
