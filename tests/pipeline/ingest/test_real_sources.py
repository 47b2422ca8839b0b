"""Published journalism, which is kept outside the repository."""

import json
from pathlib import Path

import pytest

from pipeline.reading.clean import one_line
from tests.pipeline.ingest.importing import load

DATA = Path(__file__).parents[4] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the real data in ../shared is absent")


@pytest.mark.parametrize(
    ("name", "records", "rejects"),
    [("goodnews", 10, 2), ("nyt_api", 14, 6), ("nyt_pages", 9, 0), ("wordpress_pages", 14, 0)],
)
def test_real_files_import_with_no_caption_in_a_body(name, records, rejects):
    result = load(DATA / "native" / name)
    assert (len(result.records), len(result.rejects)) == (records, rejects)
    assert not [record for record in result.records if record.caption and record.caption in result.text(record)]


@pytest.mark.parametrize("column", ["published_caption", "caption"])
def test_credits_go_and_clean_captions_stay(column):
    rows = map(json.loads, (DATA / "okc/records.jsonl").read_text().splitlines())
    result = load(DATA / "okc", columns=f"caption={column}")
    assert {r.sample_id: r.caption for r in result.records} == {row["id"]: one_line(row["caption"]) for row in rows}
