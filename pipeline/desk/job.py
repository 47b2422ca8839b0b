"""Drafts a story's photos into `drafts.csv` and `review.html` (`joganic desk`). The data directory is only read."""

import datetime
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.archive import default_run
from pipeline.captioner import Captioner, GivenPhoto, Wishes
from pipeline.desk.memory import Memory
from pipeline.desk.photos import DeskPhoto, photo_paths, read_photos, story_and_photos, story_folders
from pipeline.desk.review import Card, write_review
from pipeline.desk.spreadsheet import STATE_FOLDER, cells, csv_content, relative_image, remember_folder, write_rows
from pipeline.drafting.draft import Choice, Draft, PhotoDrafts
from pipeline.reading.story import read_story
from pipeline.subjects.people import Story
from pipeline.writers.brief import Part
from warehouse.atomic import locked
from warehouse.errors import JoganicError
from warehouse.layout import DataDir

SHEET = "drafts.csv"
PAGE = "review.html"
_MAX_DRAFTS = 5
Photos = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


class Drafted(NamedTuple):
    """The result for one photo of a story."""

    id: str
    image: Path
    run: str  # or `rules`
    drafts: list[Draft]  # the best first; none if there is a `reason`
    reason: str | None = None
    alt_text: str = ""
    choices: Sequence[Choice] = ()


class DraftedStory(NamedTuple):
    """The result for one story of a folder."""

    name: str
    out: Path
    photos: list[Drafted]
    reason: str | None = None  # why it could not be drafted


def desk(
    story: str | Path,
    photos: Photos,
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
    on_draft: Callable[[Drafted], object] = lambda photo: None,
    **settings: object,
) -> list[Drafted]:
    """Draft a story's photos together, and return them in the order given. `on_draft` gets each one as it is ready.

    `story` is a file's path. `run` is by default the newest that has beaten the rules, or else `rules`.
    `settings` are those of decoding, such as `date_style`.
    """
    wishes = Wishes.of(who, when, where, template, date)
    return _Desk(run, data_dir, settings, on_draft).draft(Path(story), photos, Path(out), wishes, headline)


def desk_stories(
    folder: str | Path,
    out: str | Path,
    *,
    run: str | Path = "",
    data_dir: str | Path = "data",
    on_draft: Callable[[Drafted], object] = lambda photo: None,
    **keywords: Any,
) -> Iterator[DraftedStory]:
    """Draft each story of a folder into a folder of its name under `out`. The other keywords are those of `desk`."""
    if keywords.pop("headline", None):
        raise JoganicError("--headline is for one story. In a folder of stories, each has its own.")
    wishes = Wishes.of(*(keywords.pop(name, None) for name in ("who", "when", "where", "template", "date")))
    out = Path(out).expanduser()
    folders = story_folders(Path(folder).expanduser(), out)
    shared_desk = _Desk(run, data_dir, keywords, on_draft)
    shared_desk.captioner  # noqa: B018  # It loads now, so that a bad run or setting fails once and not for each story.
    for story_folder in folders:
        target = out / story_folder.name
        try:
            story, photos = story_and_photos(story_folder)
            yield DraftedStory(story_folder.name, target, shared_desk.draft(story, photos, target, wishes))
        except JoganicError as error:
            yield DraftedStory(story_folder.name, target, [], str(error))


class _Desk:
    """Drafts any number of stories with one loading of the models."""

    def __init__(
        self, run: str | Path, data_dir: str | Path, settings: dict[str, Any], on_draft: Callable[[Drafted], object]
    ) -> None:
        self._run = run
        self._data_dir = data_dir
        self._settings = settings
        self._on_draft = on_draft

    @cached_property
    def captioner(self) -> Captioner:
        run = self._run or default_run(DataDir.at(self._data_dir))
        return Captioner.for_desk(run, self._data_dir, **self._settings)

    def draft(self, path: Path, given: Photos, out: Path, wishes: Wishes, headline: str | None = None) -> list[Drafted]:
        out = out.expanduser()
        if out.is_file():
            raise JoganicError(f"{out} is a file. Give a folder as --out.")
        article = read_story(path, headline, encoding=str(self._settings.get("encoding", "")))
        paths = photo_paths([given] if isinstance(given, str | os.PathLike) else given)
        captioner = self.captioner
        story = captioner.read(article, wishes.date)

        with locked(out / STATE_FOLDER / "lock", f"writing to {out}"):
            photos = read_photos(paths, captioner.settings.download.photo_side, out / STATE_FOLDER / "photos")
            memory = Memory(out, article.body)
            results = self._results(story, photos, memory.ids_of(photos), wishes, out / STATE_FOLDER / "features")
            common = cells({"headline": article.headline, "date": story.date, "article": article.body})
            common.update(article_id=memory.story_id, run=captioner.name)
            drafted_rows = [_row(result, photo, out) for result, photo in zip(results, photos, strict=True)]
            # The old sheet is read only now, since the editor may have saved it while the drafts were being written.
            edited_at = (out / SHEET).stat().st_mtime if (out / SHEET).exists() else 0
            rows, worked_on = memory.with_editors_work(out / SHEET, drafted_rows)
            # The unedited drafts are remembered, so that the next run can tell what the editor has changed.
            memory.save(csv_content([row | common for row in drafted_rows]))
            write_rows(out / SHEET, [row | common for row in rows])
            remember_folder(memory.story_id, out)

            cards = []  # `rows` may end with rows of photos that are no longer given, which get no card.
            for result, photo, row in zip(results, photos, rows, strict=False):
                sheet_time = edited_at if result.id in worked_on else None
                cards.append(Card(photo, row, result.drafts, result.choices, result.alt_text, sheet_time))
            write_review(out / PAGE, story, common, cards, captioner.drafter.style.max_caption_characters)
        return results

    def _results(
        self, story: Story, photos: list[DeskPhoto], ids: list[str], wishes: Wishes, cache: Path
    ) -> list[Drafted]:
        usable = [GivenPhoto(photo.jpeg, photo.metadata, photo.path.name) for photo in photos if not photo.reason]
        drafts = self.captioner.draft_story(story, usable, wishes, cache=cache) if usable else iter(())
        results = []
        for photo, photo_id in zip(photos, ids, strict=True):
            if photo.reason:
                results.append(Drafted(photo_id, photo.path, self.captioner.name, [], photo.reason))
            else:
                results.append(self._result(photo_id, photo, next(drafts)))
            self._on_draft(results[-1])
        next(drafts, None)  # Running the generator to its end clears what is no longer used from the cache.
        return results

    def _result(self, photo_id: str, photo: DeskPhoto, drafts: PhotoDrafts) -> Drafted:
        credit = self.captioner.drafter.style.credit(photo.metadata.creator, photo.metadata.credit)

        def credited(draft: Draft) -> Draft:
            return draft.followed_by(Part(credit, "credit", "the metadata")) if credit else draft

        return Drafted(
            id=photo_id,
            image=photo.path,
            run=self.captioner.name,
            drafts=[credited(draft) for draft in drafts.drafts[:_MAX_DRAFTS]],
            alt_text=photo.metadata.alt_text or drafts.alt_text,
            choices=[choice._replace(draft=credited(choice.draft)) for choice in drafts.choices],
        )


def _row(result: Drafted, photo: DeskPhoto, out: Path) -> dict[str, str]:
    """Return the cells of the sheet that are particular to one photo."""
    row: dict[str, object] = {"id": result.id, "image": relative_image(photo.path, out), "picture_key": photo.picture}
    if result.reason:
        return cells(row | {"check": result.reason})
    best = result.drafts[0]
    checks = "; ".join([*photo.metadata.checks, *best.warnings])
    row.update(draft=best.caption, check=checks, alt_text=result.alt_text, confidence=best.confidence)
    return cells(row)
