"""Every relative link in the README and docs/ leads somewhere, and the README leads to every page."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
README, DOCS = ROOT / "README.md", sorted((ROOT / "docs").glob("*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def links(page):
    """Yield the file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)(.+?)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [README, *DOCS], ids=lambda page: page.name)
def test_every_link_has_its_target(page):
    assert [file for file, _ in links(page) if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in links(page) if anchor and anchor not in anchors(file)] == []


def test_the_readme_links_to_every_page():
    assert set(DOCS) - {file for file, _ in links(README)} == set()


def test_the_architecture_page_names_files_that_exist():
    files = re.findall(r"`([\w/]+\.py)`", prose(ROOT / "docs/architecture.md"))
    folders = ROOT / "rescheduler", ROOT / "rescheduler/core"
    assert files
    assert [file for file in files if not any((folder / file).exists() for folder in folders)] == []
