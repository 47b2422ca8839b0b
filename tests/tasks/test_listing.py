"""`joganic builds`, `runs`, `slices` and `import`, and a source's own columns."""

import base64
import json
import re

import pytest

from warehouse.frames import open_table


def told(desk, capsys, *words):
    assert desk.command(*words) == 0 and capsys.readouterr().out
    assert desk.command(*words, "--json") == 0
    return json.loads(capsys.readouterr().out)


def test_a_sources_own_columns_redo_no_feature_or_training(desk, capsys):
    desk.write([{**row, "section": f"Desk {n % 2}", "run": n} for n, row in enumerate(desk.records())])
    done = desk.build()
    assert not any(done.get(stage) for stage in ("EncodeImages", "EncodeArticles", "TrainDecoder", "GenerateCaptions"))
    samples = open_table("samples", desk.data.root)
    assert samples.groupby("section").size().compute().to_dict() == {"Desk 0": 7, "Desk 1": 7}
    assert samples.source_run.nunique().compute() == 14
    slices = told(desk, capsys, "slices", "section", "--run", "headline")
    assert [(x["slice"], x["samples"]) for x in slices if x["metric"] == "cider"] == [("Desk 0", 2), ("Desk 1", 2)]
    assert desk.command("slices", "sektion") == 1 and "Did you mean 'section'" in capsys.readouterr().err


def test_builds_and_runs_are_listed(desk, capsys):
    first, second, *rest = desk.records()
    desk.write([first | {"caption": "Another."}, second | {"image": "none.jpg"}, *rest, first | {"id": "new"}])
    desk.build(seed=1)
    before, now = told(desk, capsys, "builds")[-2:]
    assert (before["current"], now["current"], now["previous"]) == (False, True, before["build"])
    assert [now[name] for name in ("added", "changed", "lost", "newly_rejected", "rejected")] == [1, 1, 1, 1, 1]
    (run,) = (each for each in told(desk, capsys, "runs") if each["current"])
    assert (run["settings"]["seed"], run["build"], run["samples"]) == (1, now["build"], 4)
    assert run["bytes"] > 0 and "cider" in run["scores"]


def test_captions_from_elsewhere_become_a_run(desk, capsys, caplog, tmp_path):
    tested = [row for row in desk.records() if row["split"] == "test"]
    rows = [
        {"sample_id": tested[0]["id"], "generation": tested[0]["caption"]},
        {"image_path": f"C:\\{tested[1]['image']}".replace("/", "\\"), "generation": tested[1]["caption"]},
        {"raw_caption": tested[2]["caption"], "generation": tested[2]["caption"]},
        {"sample_id": tested[3]["id"], "raw_caption": tested[0]["caption"], "generation": "Whose?"},
        {"sample_id": "unknown", "generation": "Lost."},
    ]
    (file := tmp_path / "tell.jsonl").write_text("\n".join(map(json.dumps, rows)))
    scores = {each["metric"]: each for each in told(desk, capsys, "import", "tell", file, "--meteor=false")}
    assert (scores["rouge_l"]["value"], scores["rouge_l"]["samples"]) == (pytest.approx(100), 3)
    assert "do not point to one sample" in caplog.text and "no sample has its id" in caplog.text
    compared = {each["metric"]: each for each in told(desk, capsys, "compare", "tell", "tiny")}
    assert all(each["samples"] == 3 for each in compared.values())
    assert "entity_recall" in compared, "the import takes the build's spaCy model, and not the default one"
    assert desk.command("survey", tmp_path / "survey", "tell", "tiny") == 0, "it takes all three photos, not 200"

    desk.write([row for row in desk.records() if row != tested[0]])
    desk.build("Report", report_templates="")
    page = desk.task("Report").document.read_text()
    assert '"labels":["auto","oracle","tell"]' in page
    on_this_build = " ".join(
        re.sub("<[^>]*>", " ", page.partition("On this build")[2].partition("</table>")[0]).split()
    )
    assert re.search(r"tell auto test 2 1000\.0", on_this_build), "it is scored on the two photos that are left"
    chart = base64.b64decode(re.search(r"svg\+xml;base64,([^\"]*)", page)[1]).decode()
    assert "tell, auto (only 2 of the photos)" in chart
    assert desk.command("gc") == desk.command("verify") == 0
    assert len(open_table("captions", desk.data.root, run="tell")) == 3
    assert desk.command("import", "headline", file) == 1
    assert desk.command("import", "tell", "--remove") == 0
    assert "tell" not in set(open_table("scores", desk.data.root).run.compute())
