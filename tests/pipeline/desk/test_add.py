"""`joganic add`: what it reports as written is what a build reads, with the picture that was checked."""

import io
import json

import pytest
from PIL import Image

from pipeline.desk.adding import add
from pipeline.photos.prepare import prepare_photo
from tasks.ingest import Ingest
from tests.pipeline.desk.making import OTHER_STORY, STORY, photo, picture, row_of, write_sheet
from tests.pipeline.photos.making import build, described, tagged, write_source
from warehouse.tables.records import RECORDS


@pytest.fixture
def added(tmp_path):
    def run(*rows, source=tmp_path / "archive", **options):
        return add(write_sheet(tmp_path / "today" / "drafts.csv", rows), source, data_dir=tmp_path / "data", **options)

    return run


def trained_on(source, **options):
    """Return the pixels that a build has for each caption."""
    built = build(source, **options)
    ingested = built.task.of(Ingest)
    records = [record for record in RECORDS.read(ingested.folder) if record.caption]
    assert len({record.caption for record in records}) == len(records)
    return {record.caption: Image.open(io.BytesIO(built.photo(record.image).jpeg)).tobytes() for record in records}


def stored(seed, **options):
    return Image.open(io.BytesIO(prepare_photo(picture(seed, **options)).jpeg)).tobytes()


def test_a_correction_replaces_only_that_picture_s_caption_in_that_story(tmp_path, added):
    first, second = (photo(tmp_path / "in" / name, seed) for seed, name in enumerate(("a.jpg", "b.jpg")))
    wrong = row_of(first, "Wrong.")
    assert not any(outcome.replaced for outcome in added(wrong, row_of(second, "Other.")))
    photo(first, 0, brightness=1.2)
    corrected = row_of(first, "Right.", id=wrong["id"], article=STORY.replace("new", "old"))
    from_another_folder = row_of(second, "Better.", id="desk-x", article_id="story-9")
    assert all(outcome.replaced for outcome in added(corrected, from_another_folder))
    assert not added(row_of(second, "A file photo.", id="desk-y", article_id="story-2", article=OTHER_STORY))[
        0
    ].replaced
    photo(second, 7)
    expected = {"Right.": stored(0, brightness=1.2), "Better.": stored(1), "A file photo.": stored(1)}
    assert trained_on(tmp_path / "archive") == expected
    assert len(list((tmp_path / "archive" / "added" / "photos").iterdir())) == 2


def test_ids_that_come_again_replace_nothing(tmp_path, added):
    archive = write_source(tmp_path / "archive", ["a.jpg"], {"a.jpg": picture(9)})
    for day, story in enumerate((STORY, OTHER_STORY)):
        seeds = (2 * day, 2 * day + 1)
        rows = [{"id": "r0", "image": f"{seed % 2}.jpg", "caption": f"{seed}.", "article": story} for seed in seeds]
        for seed in seeds:
            photo(tmp_path / "today" / f"{seed % 2}.jpg", seed)
        assert all(outcome.path and not outcome.replaced for outcome in added(*rows))
    assert trained_on(archive) == {"The ferry.": stored(9)} | {f"{seed}.": stored(seed) for seed in range(4)}


def test_the_checked_picture_is_found_and_read_whatever_the_archive_s_layout(tmp_path, added):
    archive = write_source(tmp_path / "archive", ["a.jpg"])
    export = (archive / "records.jsonl").rename(archive / "export-03.jsonl")
    own_photos = photo(tmp_path / "own" / "a.jpg", 9).parent
    moved = row_of(photo(tmp_path / "card" / "a.jpg", 1), "Moved.")
    (tmp_path / "card").rename(tmp_path / "moved")
    assert "no longer the picture" in added(moved, source=export, images=own_photos)[0].reason
    assert added(moved, source=export, images=tmp_path / "moved")[0].path
    photo(tmp_path / "today" / "a.jpg", 2)
    assert added({"image": "a.jpg", "caption": "Beside.", "article": STORY}, source=export, images=own_photos)[0].path
    export.rename(archive / "export-04.jsonl")
    assert trained_on(archive, images=own_photos) == {
        "The ferry.": stored(9),
        "Moved.": stored(1),
        "Beside.": stored(2),
    }


def test_a_row_that_a_build_would_not_learn_from_fails(tmp_path, added):
    path = photo(tmp_path / "in" / "a.jpg", 1)
    faults = [{"caption": text} for text in ("n/a", "#NAME?", "word " * 1200, "On [July 19].", "(AP Photo/Mia Ott)")]
    faults += [{"article": ""}, {"split": "holdout"}, {"picture_key": "p1"}]
    outcomes = added(*(row_of(path, "Fine.") | fault for fault in faults), row_of(path, "One."), row_of(path, "Two."))
    assert [outcome.failed for outcome in outcomes] == [True] * len(faults) + [False, True]
    assert trained_on(tmp_path / "archive").keys() == {"One."}


def test_a_copy_keeps_the_date_and_place_and_nothing_private(tmp_path, added):
    content = described(taken="2024:03:04", iptc={90: b"Ansley", 120: b"SECRET"})
    (outcome,) = added(row_of(tagged(tmp_path / "in" / "a.jpg", content=content), "A ferry."))
    (row,) = build(tmp_path / "archive").rows.values()
    assert (row.taken, row.place) == ("2024-03-04", "Ansley")
    assert b"SECRET" not in (tmp_path / "archive" / json.loads(outcome.path.read_text())["image"]).read_bytes()


def test_a_first_add_that_was_killed_blocks_nothing(tmp_path, added):
    left = [tmp_path / "archive" / "added" / "photos" / name for name in ("0" * 32 + ".jpg", ".1.tmp")]
    for path in left:
        photo(path, 5)
    assert added(row_of(photo(tmp_path / "in" / "a.jpg", 1), "A ferry."))[0].path
    assert not any(path.exists() for path in left)
