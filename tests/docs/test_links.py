"""The pages' links lead somewhere, and the generated pages are up to date."""

import re

import pytest

from docs import generate
from tests.docs.markdown import PAGES, ROOT, Page

DOCUMENTS = {**PAGES, "changelog": Page(ROOT / "CHANGELOG.md")}


@pytest.mark.parametrize("page", generate.PAGES)
def test_generated_pages_are_current(page):
    assert (ROOT / "docs" / page).read_text() == generate.PAGES[page](), "run `python docs/generate.py`"


@pytest.mark.parametrize("name", DOCUMENTS)
def test_links_lead_to_a_file_and_a_heading(name):
    page, broken = DOCUMENTS[name], []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.text):
        target = page.path.parent / path if path else page.path
        if not target.exists() or (anchor and anchor not in Page(target).anchors):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_tests_that_the_paper_page_names_exist():
    named = set(re.findall(r"`(test_\w+)`", PAGES["paper"].text))
    sources = "\n".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert named
    assert named <= set(re.findall(r"^def (test_\w+)", sources, re.MULTILINE))
