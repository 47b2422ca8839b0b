"""The captions in `added/`, and articles that were forgotten."""

import gzip
from dataclasses import replace

import pytest

from pipeline.ingest.formats import recognise
from pipeline.ingest.source import ImportRequest
from pipeline.ingest.stage import results_of
from pipeline.settings import resolve
from tasks.cli import main
from tasks.ingest import Ingest
from tests.pipeline.ingest.importing import load, write
from warehouse.hashing import digest
from warehouse.layout import embedded_path

OWN = {"id": "a", "article_id": "ferry", "article": "The ferry sailed.", "image": "a.jpg", "caption": "A boat."}
OTHER = {"id": "z", "article": "The pier shut."}
CORRECTION = OWN | {"caption": "The ferry.", "replaces_caption": "A boat.", "picture_key": "k"}
NEW = {"id": "desk-1", "article": "The mill turns.", "image": "added/photos/1.jpg", "caption": "The mill."}


def captions(result):
    return {record.sample_id: record.caption for record in result.records if record.caption}


def test_added_captions_are_read_and_counted_whatever_the_sources_name(tmp_path, capsys):
    write(tmp_path / "added/export-03.jsonl", [NEW | {"caption": "Older."}, NEW | {"id": "old"}, "no record"])
    write(tmp_path / "added/records.jsonl", [CORRECTION, NEW])
    source = write(
        tmp_path / "export-04.jsonl.gz", gzip.compress(write(tmp_path / ".jsonl/a.jsonl", [OWN]).read_bytes())
    )
    result = load(source)
    assert captions(result) == {"a": "The ferry.", "desk-1": "The mill.", "old": "The mill."}
    assert result.reasons == {"line 3 of added/export-03.jsonl": "not a JSON object"}
    assert (result.outcome.figures["added"], result.notices, {r.extra for r in result.records}) == (3, [], {None})
    main(["preview", str(source)])
    assert "Added: 3 captions" in capsys.readouterr().out


def test_a_folder_of_only_added_captions_is_an_archive_with_its_own_photos(tmp_path):
    write(tmp_path / "archive/added/photos/1.jpg", b"photo")
    write(tmp_path / "archive/added/records.jsonl", [NEW])
    assert load(tmp_path / "archive").pairs == {"added/photos/1.jpg": "The mill."}
    (tmp_path / "elsewhere").mkdir()
    (record,) = load(tmp_path / "archive", tmp_path / "data", images=tmp_path / "elsewhere").records
    assert embedded_path(tmp_path / "data/fetched", record.image).read_bytes() == b"photo"


def test_an_added_caption_makes_the_import_stale(tmp_path):
    load(source := write(tmp_path / "in/records.jsonl", [OWN]), tmp_path / "data")
    assert Ingest(source=source, data_dir=tmp_path / "data").complete()
    write(tmp_path / "in/added/records.jsonl", [NEW])
    assert not Ingest(source=source, data_dir=tmp_path / "data").complete()


@pytest.mark.parametrize(
    ("archived", "added", "caption", "article", "notice"),
    [
        (OWN | {"caption": "The lawyer's."}, CORRECTION, "The lawyer's.", OWN["article"], "caption changed"),
        (OWN | {"article": "It sank."}, CORRECTION, "The ferry.", "It sank.", "article changed"),
        (OTHER, CORRECTION, "The ferry.", OWN["article"], "has left the archive"),
        (OWN, OWN | {"caption": "The ferry."}, "The ferry.", OWN["article"], "hides the archive's"),
    ],
)
def test_a_change_under_an_added_caption_is_noticed(tmp_path, archived, added, caption, article, notice):
    write(tmp_path / "added/records.jsonl", [added])
    result = load(write(tmp_path / "records.jsonl", [archived]))
    (record,) = (record for record in result.records if record.sample_id == "a")
    assert (record.caption, result.text(record)) == (caption, article)
    assert [notice in found.kind for found in result.notices] == [True]


def test_an_added_caption_does_not_bring_back_an_unpublished_article(tmp_path):
    write(tmp_path / "added/records.jsonl", [CORRECTION])
    result = load(write(tmp_path / "records.jsonl", [OWN | {"status": "private"}, OTHER]))
    assert ([*result.texts.values()], set(result.reasons.values())) == ([OTHER["article"]], {"not a published post"})


def test_of_a_forgotten_article_no_word_or_id_is_read(tmp_path):
    write(tmp_path / "added/records.jsonl", [NEW | {"article_id": "ferry"}])
    write(tmp_path / "records.jsonl", [OWN, OWN | {"id": "b", "split": "The ferry"}, OTHER])
    settings = resolve({"source": tmp_path})
    request = ImportRequest(path=tmp_path, settings=settings.source, download=settings.download, fetched=tmp_path)
    results = list(results_of(recognise(replace(request, forgotten={digest("ferry")})), settings.source))
    assert [getattr(result, "reason", None) for result in results] == ["forgotten", "forgotten", None, "forgotten"]
    assert "ferry" not in str(results) and "mill" not in str(results)
