"""Checks on the built-in sample."""

import json
from collections import Counter
from datetime import date

from PIL import Image

from benchmarks.draw_sample import SCENES
from pipeline.sample import RECORDS

ROWS = [json.loads(line) for line in RECORDS.read_text(encoding="utf-8").splitlines()]
STORIES = {row["article_id"]: row for row in ROWS}


def test_counts() -> None:
    assert Counter(story["split"] for story in STORIES.values()) == {"train": 44, "val": 6, "test": 10}
    assert 120 <= len(ROWS) <= 140
    assert len({row["id"] for row in ROWS}) == len(ROWS)
    assert max(Counter(row["article_id"] for row in ROWS).values()) <= 4


def test_photos_of_a_story_share_its_split_and_text() -> None:
    for row in ROWS:
        for field in ("split", "date", "headline", "article"):
            assert row[field] == STORIES[row["article_id"]][field], row["id"]


def test_records_are_well_formed() -> None:
    for row in ROWS:
        date.fromisoformat(row["date"])
        assert 0 <= row["position"] <= len(row["article"].split("\n")), row["id"]
        assert row["caption"] not in row["article"], row["id"]
        assert row["_scene"] in SCENES
        assert row["_note"] == "Invented story, model-written"


def test_pictures_exist_differ_and_are_small() -> None:
    paths = {RECORDS.parent / row["image"] for row in ROWS}
    assert paths == set((RECORDS.parent / "pictures").glob("*.jpg"))
    assert len({path.read_bytes() for path in paths}) == len(ROWS)
    for path in paths:
        assert path.stat().st_size < 12_000
        with Image.open(path) as image:
            assert image.size == (384, 256)


def test_long_articles_are_present_with_late_photos() -> None:
    lengths = [len(story["article"].split()) for story in STORIES.values()]
    assert sum(length > 450 for length in lengths) == 6
    assert sum(length > 850 for length in lengths) == 2
    words_before = [len(" ".join(row["article"].split("\n")[: row["position"]]).split()) for row in ROWS]
    assert max(words_before) > 700
