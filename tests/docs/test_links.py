"""Every link, anchor and source path in the manual exists."""

import os
import re

import pytest

from tests.docs.pages import PAGES, ROOT, read_anchors, read_inline_code, read_links

PACKAGES = ("device/voxlatch", "trainer/voxlatch_trainer", "attendance/voxlatch_attendance")
SOURCE_DIRECTORIES = (
    "attendance",
    "benchmarks",
    "deploy",
    "device",
    "scripts",
    "systemd",
    "tests",
    "trainer",
)


def resolve_link(page, path):
    """Return the target of the link `path` in `page`, relative to the repository."""
    return os.path.relpath((ROOT / page).parent / path, ROOT) if path else page


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md", "trainer/voxlatch_trainer/backgrounds/README.md"])
def test_relative_links_and_their_anchors_exist(page):
    for link in read_links(page):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            assert (ROOT / (target := resolve_link(page, path))).exists(), link
            assert not anchor or anchor in read_anchors(target), link


def test_the_index_links_to_every_page():
    linked_pages = {resolve_link("docs/README.md", link) for link in read_links("docs/README.md")}
    assert set(PAGES) - linked_pages == {"README.md", "docs/README.md"}


@pytest.mark.parametrize("page", PAGES)
def test_source_paths_exist(page):
    paths = [
        code
        for code in read_inline_code(page)
        if code.startswith(tuple(f"{name}/" for name in SOURCE_DIRECTORIES))
    ]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_code_map_names_every_subpackage_and_only_existing_paths():
    paths = {code for code in read_inline_code("docs/reference/code-map.md") if code.endswith(("/", ".py"))}
    roots = [ROOT, *(ROOT / package for package in PACKAGES)]
    assert [path for path in paths if not any((root / path).exists() for root in roots)] == []
    assert {f"{path.parent.name}/" for root in roots[1:] for path in root.glob("*/__init__.py")} <= paths


def test_the_pages_that_source_files_mention_exist():
    paths = [ROOT / "Makefile", *ROOT.glob("deploy/**/*.*"), *ROOT.glob("systemd/*")]
    paths += [path for name in SOURCE_DIRECTORIES for path in (ROOT / name).rglob("*.py")]
    mentioned_pages = {page for path in paths for page in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert mentioned_pages <= set(PAGES)
