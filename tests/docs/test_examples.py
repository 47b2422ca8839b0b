"""Each page's examples run in its own order, and give what the page says.

A page's test is named after it. It does what the page leaves to its reader, and checks the outcome. A page that has no
such test is followed all the same.
"""

import csv
import json
import subprocess
import sys
from pathlib import Path

import luigi
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tasks
from pipeline.plugin import Corpus
from tests.building import stories
from tests.docs.markdown import PAGES, Code
from tests.docs.not_run import NOT_RUN
from tests.docs.reader import is_followed
from tests.docs.stand_ins import (
    ARCHIVE,
    BAD_RECORD,
    CHECKED_CAPTION,
    NEW_RECORDS,
    TEST_RECORDS,
    write_archive,
    write_csv,
)
from warehouse.frames import open_features

TRAIN_NEWSROOM = "luigi --module tasks ScoreCaptions --preset newsroom --source archive/"
EXIF_DESCRIPTION = 270


def table(name):
    return pd.read_parquet(f"data/tables/{name}")


def last_stage(name):
    """Return the row of `stages` for the last time that a task ran."""
    stages = table("stages").sort_values("started")
    return stages[stages.stage == name].iloc[-1]


def read_csv(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def check_first_draft(drafts, saved_as):
    """Do as an editor does: write a caption for the first photo, and save the spreadsheet."""
    first, *others = read_csv(drafts)
    write_csv(Path(saved_as), [first | {"caption": CHECKED_CAPTION}, *others])


def embedded_captions(folder):
    return [Image.open(path).getexif()[EXIF_DESCRIPTION] for path in Path(folder).glob("*.jpg")]


def runs_at_the_desk():
    return {row["run"] for row in read_csv("today/drafts.csv")}


def test_readme(open_page, needs_exiftool):
    reader = open_page("readme", limit=8)
    reader.follow(until="BuildFeatures")
    assert Path("data/reports/report-newsroom.html").exists()
    assert Path("demo/review.html").exists()
    assert {row["run"] for row in read_csv("demo/drafts.csv")} == {"rules"}, "a run of the sample must not draft"

    reader.follow(until="ScoreCaptions")
    forced = last_stage("LabelComponents")
    assert forced.started > last_stage("BuildFeatures").started
    assert (forced.computed, forced.reused) == (7, 0)

    reader.follow(until="joganic finish")
    (trained,) = set(reader.names["cider"].index) - {"rules", "headline", "lead", "nearest"}
    assert trained.startswith("newsroom-")
    assert runs_at_the_desk() == {"rules"}, "the archive's run has not beaten the rules"

    check_first_draft("today/drafts.csv", saved_as="home/Downloads/ferry-returns-2024-03-05-143207.csv")
    reader.follow()
    assert embedded_captions("captioned") == [CHECKED_CAPTION]


def test_captioning(open_page, needs_exiftool):
    reader = open_page("captioning")
    reader.follow(until="joganic finish")
    assert runs_at_the_desk() == {"rules"}
    assert Path("today/review.html").exists()

    check_first_draft("today/drafts.csv", saved_as="home/Downloads/ferry-returns-2024-03-05-143207.csv")
    check_first_draft("today/drafts.csv", saved_as="drafts.csv")
    reader.follow(until="joganic add")
    assert embedded_captions("captioned") == [CHECKED_CAPTION]

    reader.follow()
    assert CHECKED_CAPTION in set(table("samples").caption)
    assert "rules" in set(table("scores").run)
    assert [photo.run for photo in reader.names["photos"]] == ["rules", "rules"]
    assert reader.names["failed"] == []
    assert Path("archive/added").exists()


def test_drafting(open_page):
    reader = open_page("drafting")
    reader.shell.run(TRAIN_NEWSROOM)
    reader.follow(until="--source drafts.csv")
    answer = reader.printed_json("joganic caption --json")
    assert "Helen Marwick" in answer["drafts"][0]["caption"]
    assert "Helen Marwick" in reader.names["drafts"][0].caption
    assert len(reader.names["others"]) == 1
    assert [row["id"] for row in read_csv("drafts.csv")] == [record["id"] for record in NEW_RECORDS]
    assert len(list(Path("photos").rglob("*.xmp"))) == len(NEW_RECORDS)

    check_first_draft("drafts.csv", saved_as="drafts.csv")
    reader.follow(until="wire-captions.jsonl")
    assert last_stage("TrainDecoder").computed > 0
    assert "CHECK: Fill in" in reader.printed("joganic caption --run desk-model/")

    reader.follow()
    runs = json.loads(reader.shell.run("joganic runs --json").stdout)
    (wire,) = (run for run in runs if run["names"] == ["wire"])
    (newest,) = (run for run in runs if run["current"])
    assert wire["source"].endswith("wire-captions.jsonl")
    assert newest["settings"]["warm_start"] and newest["samples"] == len(TEST_RECORDS)


def test_sources(open_page):
    reader = open_page("sources")
    write_archive(Path("archive"), [*ARCHIVE, BAD_RECORD])
    reader.follow(until="export.csv")
    *previewed, reject = reader.printed_json("joganic preview --json")
    assert [row["caption"] for row in previewed] == [record["caption"] for record in ARCHIVE]
    assert reject["reason"] == "no article"
    assert len(table("samples")) == len(ARCHIVE)

    earlier_imports = len(table("stages").query("stage == 'Ingest'"))
    reader.follow()
    imports = table("stages").query("stage == 'Ingest'").sort_values("started")
    # These are export.csv, the saved page, GoodNews twice, NYTimes800k, VisualNews and the saved reply.
    assert list(imports.computed[earlier_imports:]) == [14, 1, 14, 14, 2, 14, 1]


def test_photos(open_page):
    reader = open_page("photos")
    reader.follow(until="BuildFeatures")
    assert last_stage("DownloadImages").computed == len(ARCHIVE), "--force reads every photo again"
    reader.follow()
    assert reader.names["counts"].to_dict() == {"ok": len(ARCHIVE)}
    assert open_features("images")[ARCHIVE[0]["id"]].shape == (5, 24), "the stand-in ViT's last layer is cached"


def test_entities(open_page):
    reader = open_page("entities", source="archive")
    reader.follow()
    assert last_stage("EmbedEntities").computed == 7
    assert len(reader.names["similar"]) > 0


def test_operating(open_page):
    reader = open_page("operating")
    reader.follow(until="joganic forget")
    assert last_stage("EncodeImages").computed == len(ARCHIVE)
    assert "failed" not in {finding["state"] for finding in reader.printed_json("joganic doctor --json")}
    assert "--text-tokens was 1000, is 800" in reader.printed("joganic status --text-tokens")
    is_fresh = {row["stage"]: row["fresh"] for row in reader.printed_json("joganic status --json")}
    assert is_fresh["BuildFeatures"] and not is_fresh["TrainDecoder"], "forced features make their decoder stale"
    assert "0 damaged" in reader.printed("joganic verify")
    assert "Runs dropped: none" in reader.printed("joganic gc")

    forgotten = {"ferry-returns", "library-fines"}
    reader.follow(until="joganic forget ferry-returns")
    assert forgotten <= set(table("samples").article_id), "a dry run erases nothing"
    reader.follow()
    assert set(table("samples").article_id) == {record["article_id"] for record in ARCHIVE} - forgotten


def test_report(open_page):
    reader = open_page("report")
    reader.follow()
    page = Path("data/reports/report-newsroom.html").read_text()
    assert all(record["image"] in page for record in TEST_RECORDS)
    assert "cider" in json.loads(Path("data/reports/report-newsroom.json").read_text())["scores"]


def test_metrics(open_page):
    reader = open_page("metrics")
    reader.shell.run(f"{TRAIN_NEWSROOM} --guidance auto,oracle,who+when")
    reader.follow()
    for row in reader.printed_json("joganic compare --json"):
        assert row["difference"] == pytest.approx(row["first"] - row["second"])
        assert row["samples"] == len(TEST_RECORDS)
    scored = {row["metric"]: row["value"] for row in reader.printed_json("joganic score --json")}
    assert scored["rouge_l"] == pytest.approx(100)
    assert "tell-2020" in reader.printed("joganic compare tell-2020")

    metrics = reader.page.table("`metric`")
    # The table names some components only as parts of a metric's name, and METEOR is turned off.
    assert set(metrics.names) - set(table("scores").metric) == {"when", "where", "misc", "context", "meteor"}


def test_experiments(open_page):
    reader = open_page("experiments", candidates=0)
    reader.follow(until="--guidance auto,oracle")
    experiments = table("experiments").query("system == 'newsroom' and metric == 'cider'")
    assert list(experiments.query("kind == 'folds'").samples) == [len(ARCHIVE)]
    assert set(experiments.query("kind == 'curve'").samples) == {len(TEST_RECORDS)}

    more_test_records = [record | {"split": "test"} for record in stories(8, start=7)]
    write_archive(Path("archive"), ARCHIVE + more_test_records)
    reader.follow(until="joganic ratings")
    key = json.loads(Path("survey/key.json").read_text())
    for rater in ("ann", "bo"):
        answers = {"survey": key["survey"], "rater": rater, "item": "", "image": 4, "article": 3, "sentence": 2}
        write_csv(Path(f"ratings-{rater}.csv"), [answers | {"item": item} for item in key["items"]])
    reader.follow()
    assert set(pd.read_parquet("survey/ratings").rater) == {"ann", "bo"}
    assert {"results.md", "violins.png", "rejected.tsv"} <= {path.name for path in Path("survey").iterdir()}


def test_research(open_page):
    reader = open_page("research")
    reader.follow(until="luigi")
    settings = Path("rehearsal/luigi.cfg")
    quick = "steps = 2\nlimit = 40\nspacy_model = en_core_web_sm\nmeteor = false\nmax_caption_tokens = 8"
    settings.write_text(settings.read_text().replace("steps = 400", quick))
    reader.follow()
    assert set(pd.read_parquet("rehearsal/data/tables/ablations").variant) == {"tell", "full", "full-oracle"}
    assert "*published: Tell (full)*" in Path("rehearsal/data/reports/ablation-paper.md").read_text()


def test_plugins(open_page):
    reader = open_page("plugins")
    reader.follow()
    assert "fits_space" in set(table("scores").metric)
    assert open_features("images")[ARCHIVE[0]["id"]].shape == (16, 3)
    assert reader.names["measure"](Corpus(captions=["A"], references=["A"], label=list)).counts.sum() > 0


def test_features(open_page):
    reader = open_page("features")
    reader.shell.run("luigi --module tasks BuildFeatures --source archive/")
    reader.follow()
    losses = reader.names["losses"]
    assert len(losses) == 5
    assert losses[-1] < losses[0]
    assert len(reader.names["pooled"].compute()) == len(ARCHIVE)


def test_tables(open_page):
    reader = open_page("tables")
    reader.shell.run("luigi --module tasks ScoreCaptions --source archive/")
    reader.follow()
    assert set(reader.names["scores"].run) > {"headline"}


def test_architecture(open_page):
    reader = open_page("architecture")
    reader.follow()
    assert reader.page.text.count("\nassert ") == 3, "the worked example checks its own values"
    assert reader.names["store"]


def build_ten_nights():
    """Add a story and a bad record each night, and train on the first and the fifth. Return the records."""
    first_records = [record | {"publisher": "A"} for record in ARCHIVE]
    later_records = []
    for night in range(1, 11):
        publisher = "A" if night % 2 else "B"
        for record in stories(1, start=6 + night):
            later_records.append(record | {"split": "test", "publisher": publisher})
        write_archive(Path("archive"), [*first_records, *later_records, BAD_RECORD | {"id": f"empty-{night}"}])
        training = {"seed": night} if night in (1, 5) else {"run": "tiny"}
        assert luigi.build([tasks.ScoreCaptions(source="archive", guidance="auto", **training)], local_scheduler=True)
    return {record["id"]: record for record in first_records + later_records}


def test_analysis(open_page):
    reader = open_page("analysis")
    records = build_ten_nights()
    reader.follow()
    found = reader.names

    (build,) = (each["build"] for each in reader.printed_json("joganic builds") if each["current"])
    (run,) = (each for each in reader.printed_json("joganic runs") if each["current"])
    assert run["settings"]["seed"] == 5
    captions = table("captions")
    captions = captions[captions.build == build]
    drafts, headlines = captions[captions.run == run["run"]], captions[captions.run == "headline"]
    of_b = [row.cider for row in drafts.itertuples() if records[row.sample_id]["publisher"] == "B"]
    pooled = {name: patches.mean(0) for name, patches in open_features("images").items()}
    given = pooled[found["given"].name]
    by_distance = sorted(pooled, key=lambda name: ((pooled[name] - given) ** 2).sum())

    assert {each.slice: each.samples for each in found["by_publisher"]} == {"A": 14, "B": 10}
    assert found["by_publisher"][1].value == pytest.approx(np.mean(of_b))
    assert vars(found["by_publisher"][1]) in reader.printed_json("joganic slices")
    assert sorted(found["worst"].cider) == sorted(drafts.cider)[:10]
    assert all(row.text.endswith(records[row.sample_id]["article"]) for row in found["worst"].itertuples())
    assert found["rejected"][["sample_id", "reason"]].values.tolist() == [["empty-10", "no article"]]
    assert list(found["nearest"].index) == by_distance[1:6]
    assert found["gain"].difference == pytest.approx(drafts.cider.mean() - headlines.cider.mean())
    assert [found[name]["count"].sum() for name in ("by_template", "by_length")] == [24, 24]
    assert len(found["most_named"]) == 10
    assert found["coverage"]["count"].sum() > 0
    assert found["time"].computed["EncodeArticles"] == 17
    assert found["scores"].run.is_unique
    assert found["scores"].set_index("run").value["headline"] == pytest.approx(headlines.cider.mean())
    (rows,) = reader.query_results
    assert {row[3] for row in rows} == {14, 10}
    assert (run["run"], "B", pytest.approx(np.mean(of_b)), 10) in rows

    examples = [part.text for part in reader.page.parts if isinstance(part, Code) and part.language == "python"]
    assert max(example.count("\n") for example in examples[1:6]) <= 5, "each of the first questions takes five lines"
    program = "\n".join([*examples, "import sys; assert 'torch' not in sys.modules"])
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def needs_a_test(page):
    return f"test_{page.name}" not in globals() and any(map(is_followed, page.parts))


@pytest.mark.parametrize("name", [page.name for page in PAGES.values() if needs_a_test(page)])
def test_a_page_without_a_test_of_its_own(open_page, name):
    """The reader fails on a command that does not exit with 0, on an exception, and on a name that is not there."""
    open_page(name).follow()


@pytest.mark.parametrize("part", NOT_RUN)
def test_what_is_listed_as_not_run_is_on_a_page(part):
    assert any(part in command for page in PAGES.values() for command in page.commands)
