from pathlib import Path

import dask.dataframe as dd
import pytest

from pipeline.analysis import compare, scores_by
from warehouse.errors import JoganicError
from warehouse.frames import open_table
from warehouse.tables.schemas import BUILDS, CAPTIONS, TABLES
from warehouse.tables.table import part_keys, part_name


def test_every_table_opens_and_a_filter_skips_files(desk):
    for name, table in TABLES.items():
        frame = open_table(name, desk.data.root).compute()
        assert (list(frame), len(frame)) == (table.schema.names, table.count(desk.data.tables))
    for part in CAPTIONS.parts(desk.data.tables):
        if not part.name.startswith("headline"):
            part.write_bytes(b"never opened")
    wanted = {"run": "headline", "split": ["test"], "build": desk.task("BuildFeatures").result.details.build}
    assert list(open_table("captions", desk.data.root, **wanted).compute().run) == ["headline"] * 4
    assert len(open_table("captions", desk.data.root, split="val")) == 0
    assert len(open_table("samples", desk.data.root, split="val")) == 2
    with pytest.raises(JoganicError, match="Did you mean 'captions'"):
        open_table("caption", desk.data.root)
    assert len(open_table("curves", desk.data.root, run="tiny")) > 0
    with pytest.raises(JoganicError, match="Did you mean 'headline'"):
        open_table("scores", desk.data.root, run="headlin")
    with pytest.raises(JoganicError, match="Did you mean 'oracle'"):
        open_table("scores", desk.data.root, guidance="orakle")
    with pytest.raises(JoganicError, match="no column 'run'"):
        open_table("samples", desk.data.root, run="x")


def test_a_night_of_edits_that_is_built_but_not_scored(desk, caplog):
    root, now = desk.data.root, {"run": "current", "build": "current", "guidance": "auto"}
    scored = desk.task("BuildFeatures").result.details.build
    records = desk.records()
    edits = [{"who": "Ann"}, {"where": "Oslo"}, {"position": 2}, {"date": "2024-02-29"}, {"section": "Sport"}]
    for record, edit in zip(records, [*edits, {"credit": "Bo Poe"}, {"caption": None}], strict=False):
        record.update(edit)
    article = "Governor David Chen spoke in Chicago. Chen said that it was late. Mr. Chen's aide agreed."
    desk.write([*records, records[0] | {"id": "new", "article_id": "new", "headline": None, "article": article}])
    desk.build("BuildFeatures")

    (build,) = (row for row in BUILDS.read(desk.data.tables) if row.current)
    assert (build.added, build.changed, build.lost) == (1, 7, 0)

    for table in ("captions", "scores"):
        caplog.clear()
        assert set(open_table(table, root, **now).build.compute()) == {scored} and scored in caplog.text
    caplog.clear()
    assert scores_by("year", root) and scored in caplog.text
    assert scored in compare("tiny", "headline", root)[0].warnings[0]
    assert len(open_table("scores", root, split="val", **now)) == 0 and "There are no scores" in caplog.text

    naming = sum(bool(sample.who) for sample in desk.samples().values())
    for samples in (open_table("samples", root), dd.read_parquet(root / "tables" / "samples")):
        assert (len(samples[samples.who]), len(samples[~samples.who])) == (naming, 14 - naming)
        assert samples[samples.date.dt.year == 2024].sample_id.compute().tolist() == [records[3]["id"]]
        assert len(samples[samples.date >= "2024-02-29"]) == 1
        assert samples.dtypes.equals(samples.compute().dtypes)
    assert desk.samples()[records[3]["id"]].date == "2024-02-29"

    mentions = open_table("entities", root).query("article_id == 'new'").compute()
    assert mentions.full_name.dropna().tolist() == ["David Chen"] * 3 and "Chicago" in set(mentions.text)


def test_another_sources_scores_are_never_current(desk, caplog):
    desk.write(
        [
            record | {"id": f"other-{record['id']}", "article_id": f"other-{record['article_id']}"}
            for record in desk.records()
        ]
    )
    desk.build("BuildFeatures", source=desk.source.rename(desk.source.with_name("other.jsonl")))
    assert len(open_table("scores", desk.data.root, build="current")) == 0 and "There are no scores" in caplog.text


@pytest.mark.parametrize("run", ["base-1a+zero_out=text,image", "a--b/c%2D", "x---y"])
def test_a_parts_name_gives_back_its_keys(run):
    assert [*part_keys(Path(part_name(run, "build-1", "test") + ".parquet")).values()] == [run, "build-1", "test"]
