import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest

from docs.generate import PAGES
from tasks.cli import _parser
from tasks.engine.luigi_help import _mistake
from tests.building import stories
from warehouse.tables.schemas import CAPTIONS

ROOT = Path(__file__).parent.parent
DOCUMENTS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_document = pytest.mark.parametrize("document", DOCUMENTS, ids=lambda path: path.name)


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def run(page):
    """The names that its examples leave behind."""
    names = {}
    exec("\n".join(blocks(page)), names)
    return names


def anchors(document):
    headings = re.findall(r"^#+ (.*)", document.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_generated_pages_are_current(page):
    assert (ROOT / "docs" / page).read_text() == PAGES[page](), "run `python docs/generate.py`"


@each_document
def test_links_and_source_files_exist(document):
    text = document.read_text()
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text)
    links = [(document.parent / path if path else document, anchor) for path, anchor in links]
    sources = [ROOT / path for path in re.findall(r"`((?:tasks|pipeline|models|warehouse|tests)/[\w/.]*)`", text)]
    assert [path for path in [*dict(links), *sources] if not path.exists()] == []
    assert [(path.name, anchor) for path, anchor in links if anchor and anchor not in anchors(path)] == []


@each_document
def test_commands_are_accepted(document):
    """Most name the reader's own files, so they go as far as the parsers."""
    for line in re.findall(r"^(?:\$ |\.venv/bin/)?((?:joganic|luigi) .*)", document.read_text(), re.MULTILINE):
        program, *words = shlex.split(re.sub(r"[][]", "", line), comments=True)
        assert _mistake(words) is None if program == "luigi" else _parser().parse_args(words).action


def test_each_page_with_python_has_a_test():
    run_here = {
        "analysis",
        "architecture",
        "captioning",
        "drafting",
        "entities",
        "features",
        "photos",
        "plugins",
        "tables",
    }
    assert {path.stem for path in DOCUMENTS if "```python" in path.read_text()} == run_here | {"contributing"}


def test_the_worked_example_of_a_key():
    assert blocks("architecture.md")[0].count("assert") == 3 and run("architecture.md")["store"]


def test_the_examples_that_read_a_build(desk, monkeypatch, capsys):
    monkeypatch.chdir(desk.folder)
    Path("luigi.cfg").write_text(f"[joganic]\npreset = tiny\nentity_vectors = {desk.vectors}\n")
    monkeypatch.setattr("luigi.configuration.LuigiConfigParser._instance", None)
    assert set(run("tables.md")["scores"].run.compute()) > {"headline"}
    assert run("photos.md")["counts"].to_dict() == {"ok": 14}
    assert len(run("entities.md")["similar"]) > 0
    losses = run("features.md")["losses"]
    assert len(losses) == 5 and losses[-1] < losses[0]
    from pipeline.plugin import Corpus

    assert run("plugins.md")["measure"](Corpus(captions=["A"], references=["A"], label=list)).counts.sum() > 0


def test_the_examples_of_the_desk(desk, monkeypatch, needs_exiftool):
    import docx

    monkeypatch.chdir(desk.folder)
    record = desk.records()[0]
    for folder in ("photos", "archive"):
        Path(folder).mkdir()
    for name in ("photo.jpg", "photos/a.jpg"):
        shutil.copy(desk.source.parent / record["image"], name)
    shutil.copy(desk.source, "archive")
    Path("story.txt").write_text(record["article"])
    story = docx.Document()
    story.add_paragraph(record["article"])
    story.save("story.docx")
    Path("drafts.csv").write_text(f"image,article,caption\n{Path('photos/a.jpg').resolve()},A story.,A runway.\n")
    assert run("captioning.md")["failed"] == []
    assert all(Path(each).exists() for each in ("today/review.html", "captioned/a.jpg", "archive/added"))
    assert run("drafting.md")["drafts"]


def test_the_analysts_questions_after_ten_nights(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    records = [{**row, "split": "test", "publisher": "AB"[n // 2 % 2]} for n, row in enumerate(stories(10, 7))]
    first = [{**row, "publisher": "A"} for row in desk.records()]
    for night in range(1, 11):
        desk.write([*first, *records[: 2 * night], {"id": f"empty-{night}", "article": ""}])
        desk.build(guidance="auto", resamples=20, **({} if night == 5 else {"run": "tiny"}), seed=int(night == 5))
    drafts = list(CAPTIONS.read(desk.task(guidance="auto", resamples=20, run="tiny").result.folder))
    of_b = [row.cider for row in drafts if row.sample_id in {x["id"] for x in records if x["publisher"] == "B"}]
    headline = [
        row.cider
        for row in CAPTIONS.read(desk.task("ScoreBaselines", resamples=20).result.folder)
        if row.run == "headline"
    ]
    pooled = {name: arrays[0].mean(0) for name, arrays in desk.features().items()}
    given = next(iter(pooled.values()))

    questions = blocks("analysis.md")
    assert max(code.count("\n") for code in questions[1:6]) <= 5
    found = run("analysis.md")
    assert {each.slice: each.samples for each in found["by_publisher"]} == {"A": 14, "B": 10}
    assert found["by_publisher"][1].value == pytest.approx(np.mean(of_b))
    assert sorted(found["worst"].cider) == sorted(row.cider for row in drafts)[:10]
    articles = {row["id"]: row["article"] for row in desk.records()}
    assert all(row.text.endswith(articles[row.sample_id]) for row in found["worst"].itertuples())
    assert found["rejected"][["sample_id", "reason"]].values.tolist() == [["empty-10", "no article"]]
    assert list(found["nearest"].index) == sorted(pooled, key=lambda name: ((pooled[name] - given) ** 2).sum())[1:6]
    assert found["gain"].difference == pytest.approx(np.mean([row.cider for row in drafts]) - np.mean(headline))
    assert [found[name]["count"].sum() for name in ("by_template", "by_length")] == [24, 24]
    assert found["coverage"]["count"].sum() > 0 and found["time"].computed["EncodeArticles"] == 17
    assert found["scores"].run.is_unique and found["scores"].set_index("run").value["headline"] == pytest.approx(
        np.mean(headline)
    )
    rows = duckdb.sql(*blocks("analysis.md", "sql")).fetchall()
    assert {row[3] for row in rows} == {14, 10} and (drafts[0].run, "B", pytest.approx(np.mean(of_b)), 10) in rows

    code = "\n".join([*questions, "import sys; assert 'torch' not in sys.modules"])
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr
