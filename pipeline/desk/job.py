"""From a story and its photos to `drafts.csv` and `review.html`. Nothing in the data directory is written."""

import dataclasses
import datetime
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.archive import default_run
from pipeline.captioner import Captioner, GivenPhoto, Wishes
from pipeline.desk.photos import DeskPhoto, photo_paths, read_photo
from pipeline.desk.review import Drafted, write_review
from pipeline.desk.spreadsheet import has_captions, write_rows
from pipeline.drafting.draft import PhotoDrafts
from pipeline.reading.story import read_story
from pipeline.writers.brief import Part
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes
from warehouse.layout import DataDir

SHEET, PAGE = "drafts.csv", "review.html"
_DRAFTS = 5  # of a photo, with its alternatives


def _drafted(name: str, path: Path, photo: DeskPhoto, drafts: PhotoDrafts, captioner: Captioner) -> Drafted:
    credit = captioner.drafter.style.credit(photo.said.creator, photo.said.credit)
    kept = [dataclasses.replace(draft, checks=[*photo.checks, *draft.checks]) for draft in drafts.drafts[:_DRAFTS]]
    if credit:
        kept = [draft.followed_by(Part(credit, "credit", "the metadata")) for draft in kept]
    return Drafted(name, path, captioner.name, kept)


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
    who: str | None = None,
    when: str | datetime.date | None = None,
    where: str | None = None,
    **settings: object,
) -> list[Drafted]:
    """Draft a story's photos together, and return them in the order given.

    `story` is a file's path. `run` is by default the newest that has beaten the rules, or else `rules`.
    `settings` are those of decoding, such as `date_style`.
    """
    out = Path(out).expanduser()
    if out.is_file():
        raise JoganicError(f"{out} is a file. Give a folder as --out.")
    if has_captions(out / SHEET):
        raise JoganicError(f"{out / SHEET} holds captions, which would be lost. Give another --out.")
    article = read_story(Path(story), headline, encoding=str(settings.get("encoding", "")))
    wishes = Wishes.of(who, when, where, template, date)
    paths = photo_paths([photos] if isinstance(photos, str | os.PathLike) else photos)
    captioner = Captioner.for_desk(run or default_run(DataDir.at(data_dir)), data_dir, **settings)
    out.mkdir(parents=True, exist_ok=True)

    read = {path: read_photo(path, captioner.settings.download.photo_side) for path in paths}
    usable = {path: photo for path, photo in read.items() if not isinstance(photo, str)}
    parsed = captioner.read(article, wishes.date)
    given = [GivenPhoto(photo.jpeg, photo.said, path.name) for path, photo in usable.items()]
    drafts = dict(zip(usable, list(captioner.draft_story(parsed, given, wishes)) if given else [], strict=True))
    results = []
    for path, photo in read.items():
        content = os.fsencode(path.name) + (b"" if isinstance(photo, str) else photo.jpeg)
        name = f"desk-{digest(article.text, digest_bytes(content))[:12]}"
        if isinstance(photo, str):
            results.append(Drafted(name, path, captioner.name, [], photo))
        else:
            results.append(_drafted(name, path, photo, drafts[path], captioner))

    common = {"headline": article.headline, "date": parsed.date, "article": article.body}
    write_rows(out / SHEET, [result.row | common for result in results])
    write_review(out / PAGE, parsed, captioner.drafter.style, common, list(zip(results, read.values(), strict=True)))
    return results
