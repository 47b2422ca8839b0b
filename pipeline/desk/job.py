"""From a story and its photos to `drafts.csv` and `review.html`. Nothing in the data directory is written."""

import dataclasses
import datetime
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.captioner import checked_day, checked_facts, checked_template, features_of
from pipeline.desk.notes import Note
from pipeline.desk.photos import DeskPhoto, photo_paths, read_photo
from pipeline.desk.review import Drafted, write_review
from pipeline.desk.spreadsheet import has_captions, write_rows
from pipeline.desk.ways import ByRules, ByRun, way_of
from pipeline.drafting.dates import date_of
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.tagged import with_people
from pipeline.drafting.together import apart
from pipeline.labels import label_article
from pipeline.reading.story import read_story
from pipeline.writers.photo_position import PhotoPosition
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import DataDir

SHEET, PAGE = "drafts.csv", "review.html"
_DRAFTS = 5  # of a photo, with its alternatives


def _drafts(way: ByRules | ByRun, photos: Sequence[DeskPhoto], shared: DraftRequest) -> list[list[Draft]]:
    """Each photo's drafts, the best first. `shared` has what the editor has said of them all."""
    notes = [
        Note(each.said.description, shared.text, shared.labels, way.settings.labels.spacy_model) for each in photos
    ]
    requests = []
    for (_, _, said, _), note in zip(photos, notes, strict=True):
        facts = Facts.gather(shared.facts, said.taken, said.place or note.place, shared.template, way.style)
        day = date_of(said.taken, None) or shared.date
        request = dataclasses.replace(shared, facts=facts, date=day, event=said.event)
        requests.append(with_people(request, said.people or note.people))
    jpegs = [photo.jpeg for photo in photos]
    features = features_of(way.encoders, way.settings, jpegs, shared.text, shared.labels, shared.position)
    ranked = list(map(Note.among, notes, way.draft(features, requests), requests))
    # Two photos of one tagged person may well read the same, so only the others give way.
    choices = [drafts[:1] if request.tagged else drafts for drafts, request in zip(ranked, requests, strict=True)]
    results = []
    for photo, drafts, first in zip(
        photos, ranked, apart(list(zip(map(digest_bytes, jpegs), choices, strict=True))), strict=True
    ):
        credit = way.style.credit(photo.said.creator, photo.said.credit)
        distinct = {each.caption: each for each in reversed([first, *drafts])}
        kept = [distinct[caption] for caption in dict.fromkeys(each.caption for each in (first, *drafts))][:_DRAFTS]
        results.append(
            [dataclasses.replace(x, caption=x.caption + credit, checks=[*photo.checks, *x.checks]) for x in kept]
        )
    return results


def desk(
    story: str | Path,
    photos: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    out: str | Path,
    *,
    run: str | Path = "",
    data_dir: str | Path = "data",
    headline: str | None = None,
    date: str | datetime.date | None = None,
    template: str | Sequence[str] | None = None,
    when: str | datetime.date | None = None,
    where: str | None = None,
    **settings: object,
) -> list[Drafted]:
    """Draft a story's photos together, and return them in the order given.

    `story` is a file's path. `run` is by default the newest that is fit for real photos, or else `rules`.
    `settings` are those of decoding, such as `date_style`.
    """
    out = Path(out).expanduser()
    if out.is_file():
        raise JoganicError(f"{out} is a file. Give a folder as --out.")
    if has_captions(out / SHEET):
        raise JoganicError(f"{out / SHEET} holds captions, which would be lost. Give another --out.")
    article = read_story(Path(story), headline)
    facts, flags, day = checked_facts(None, when, where), checked_template(template), checked_day(date or article.date)
    paths = photo_paths([photos] if isinstance(photos, str | os.PathLike) else photos)
    way = way_of(run, DataDir.at(data_dir), settings)
    out.mkdir(parents=True, exist_ok=True)

    read = [read_photo(path, way.settings.download.photo_side) for path in paths]
    labels = label_article(article.text, way.settings.labels.spacy_model)
    position = PhotoPosition(None, bool(article.headline))
    shared = DraftRequest(article.text, labels, position, flags, facts, date=day, style=way.style)
    usable = [each for each in read if not isinstance(each, str)]
    drafts, results = iter(_drafts(way, usable, shared) if usable else ()), []
    for path, photo in zip(paths, read, strict=True):
        content = os.fsencode(path.name) + (b"" if isinstance(photo, str) else photo.jpeg)
        own = (f"desk-{digest(article.text, digest_bytes(content))[:12]}", path, way.name)
        results.append(Drafted(*own, [], photo) if isinstance(photo, str) else Drafted(*own, next(drafts)))

    common = {"headline": article.headline, "date": day, "article": article.body}
    write_rows(out / SHEET, [each.row | common for each in results])
    write_review(out / PAGE, shared, common, list(zip(results, read, strict=True)))
    return results
