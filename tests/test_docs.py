import re
from pathlib import Path

import pytest

from docs.generate import PAGES

ROOT = Path(__file__).parent.parent
DOCUMENTS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES)
def test_generated_pages_are_current(page):
    assert (ROOT / "docs" / page).read_text() == PAGES[page](), "run `python docs/generate.py`"


@pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: path.name)
def test_links_and_source_files_exist(document):
    text = document.read_text()
    links = [document.parent / target for target in re.findall(r"\]\((?!http|#)([^)#]+)", text)]
    sources = [ROOT / path for path in re.findall(r"`((?:tasks|pipeline|models|warehouse|tests)/[\w/.]*)`", text)]
    assert [path for path in links + sources if not path.exists()] == []


def test_the_worked_example_of_a_key():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "architecture.md").read_text(), re.DOTALL)
    assert code.count("assert") == 3
    exec(code, {})
