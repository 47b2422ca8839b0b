"""Drafts captions for photos that are in no build: `joganic caption` and the desk as Python functions."""

import dataclasses
import datetime
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.archive import archive_style, archive_titles, real_runs
from pipeline.drafting.baselines import UNTRAINED_WRITERS
from pipeline.drafting.draft import Draft, PhotoDrafts, PhotoRequest, StoryRequest, Witnesses
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.generate import roster_of
from pipeline.features.base import Encoder
from pipeline.features.registry import FEATURES, encoders_of
from pipeline.labels import label_article
from pipeline.photos.metadata import Metadata
from pipeline.photos.originals import read_photo
from pipeline.photos.prepare import jpeg_and_metadata
from pipeline.reading.credits import photographers_words
from pipeline.reading.story import StoryText, read_story
from pipeline.settings import WEIGHTS, resolve
from pipeline.settings.drafting import VISION_MODEL
from pipeline.settings.of_run import settings_of
from pipeline.settings.templates import AUTO, template_of
from pipeline.settings.training import DESCRIPTIONS, PASSAGES
from pipeline.settings.weights import download_size, needs_download
from pipeline.subjects.people import Story
from pipeline.text_tables import readable_bytes
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.live import LiveFeatures
from warehouse.errors import JoganicError
from warehouse.items.labels import Template
from warehouse.layout import DataDir
from warehouse.trained.names import find_run
from warehouse.trained.runs import RunFolder

log = logging.getLogger(__name__)

CALL_KEYWORDS = ("headline", "position", "template", "alternatives", "who", "when", "where", "date", "best_guess")
MAX_ALTERNATIVES = 20
MAX_FACT_CHARACTERS = 200
STEERING_CANDIDATES = 16  # the fewest to choose among, when a template or alternatives are asked for
CHOICES = 9  # people who get a draft of their own, one for each number key
_RULES_ONLY_SETTINGS = ("image_weights", "spacy_model")  # a trained run has its own
_QUICK_START = {"engine": "torch"}  # a quicker engine takes longer to prepare than a story takes to encode


class GivenPhoto(NamedTuple):
    jpeg: bytes | None  # as a build would store it
    metadata: Metadata | None = None
    file_name: str = ""
    position: int | None = None  # the number of paragraphs before it


@dataclasses.dataclass(frozen=True)
class Wishes:
    """What the editor says of all of a story's photos."""

    who: str | None = None
    when: str | None = None
    where: str | None = None
    template: Template | None = None
    date: datetime.date | None = None  # of publication

    @classmethod
    def of(
        cls,
        who: str | None = None,
        when: str | datetime.date | None = None,
        where: str | None = None,
        template: str | Sequence[str] | None = None,
        date: str | datetime.date | None = None,
    ) -> "Wishes":
        """Return the wishes that the user has typed, or raise if one is not valid. The template `auto` is no wish."""
        if isinstance(when, datetime.date):
            when = f"{when:%Y-%m-%d}"
        facts = [" ".join((fact or "").split()) or None for fact in (who, when, where)]
        if any(len(fact or "") > MAX_FACT_CHARACTERS for fact in facts):
            raise JoganicError(f"--who, --when and --where take at most {MAX_FACT_CHARACTERS} characters each.")
        if template is not None and not isinstance(template, str):
            template = "+".join(template) or "none"
        components = template_of(template) if template and template.strip().lower() != AUTO else None
        try:
            day = datetime.date.fromisoformat(str(date)[:10]) if date else None
        except ValueError:
            raise JoganicError(f"--date takes a day such as 2024-03-05, not {date!r}.") from None
        return cls(facts[0], facts[1], facts[2], components, day)


class Captioner:
    """A run with its encoders, loaded once for many photos.

    `run` may also be `rules`, which needs no training. `settings` are those of decoding, such as `beam_size`.
    """

    def __init__(self, run: str | Path = "", data_dir: str | Path = "data", **settings: object) -> None:
        self.data = DataDir.at(data_dir)
        self.run: RunFolder | None = None
        if run in UNTRAINED_WRITERS:
            self.settings = resolve(
                {**_QUICK_START, **settings, "preset": "newsroom", "image_encoder": "siglip", "candidates": 0}
            )
            self._announce_downloads("image")
            self.encoders = self._encoders("image", PASSAGES)
        else:
            self.run = find_run(self.data, str(run) or next(real_runs(self.data), ""))
            decoding = {name: value for name, value in settings.items() if name not in _RULES_ONLY_SETTINGS}
            self.settings = settings_of(self.run, {**_QUICK_START, **decoding})
            self._announce_downloads(*self.settings.features_read)
            self.encoders = encoders_of(self.run, self.settings)
        self.encoders |= self._encoders(*self.settings.description_features)
        self.roster = roster_of(self.settings)
        style = archive_style(self.data)
        self.drafter = Drafter(self.run or str(run), self.settings, learned_style=style, choices=CHOICES)
        self.name = self.drafter.name

    @classmethod
    def for_desk(cls, run: str | Path, data_dir: str | Path, **settings: object) -> "Captioner":
        """Return a captioner that reads metadata and writes alt text, even if its run was trained without them."""
        settings = {"photo_metadata": True, **settings}
        if run not in UNTRAINED_WRITERS:
            trained = find_run(DataDir.at(data_dir), str(run))
            if not settings_of(trained).description_features:
                settings.setdefault("vision_model", VISION_MODEL)
        return cls(run, data_dir, **settings)

    def _announce_downloads(self, *features: str) -> None:
        """Say how much the models of these features and the vision model will download, if any is missing."""
        used = {*features, *self.settings.description_features}
        names = [self.settings.flat()[setting] for feature, setting in WEIGHTS.items() if feature in used]
        missing = [name for name in names if needs_download(name)]
        if missing:
            size = download_size(missing)
            amount = "the hub does not say how much" if size is None else f"about {readable_bytes(size)} in all"
            log.info("Downloading %s, once: %s.", " and ".join(missing), amount)

    def _encoders(self, *names: str) -> dict[str, Encoder]:
        return {name: FEATURES[name].encoder(self.settings, None) for name in names}

    def read(self, text: StoryText, date: datetime.date | None = None) -> Story:
        """Return the story with its labels. `date`, the day of publication, overrides the one that its file gives."""
        model = self.settings.labels.spacy_model
        day = date or Wishes.of(date=text.date).date
        return Story(text.text, label_article(text.text, model), bool(text.headline), model, day)

    def _witnesses(self, photo: GivenPhoto, story: Story, wishes: Wishes) -> Witnesses:
        witnesses = Witnesses(who=wishes.who, when=wishes.when, where=wishes.where)
        if not self.settings.decoding.photo_metadata:
            return witnesses
        metadata = photo.metadata
        witnesses = dataclasses.replace(witnesses, file_name=photo.file_name)
        if metadata is None:
            return witnesses
        return dataclasses.replace(
            witnesses,
            tags=metadata.people,
            taken=metadata.taken,
            place=metadata.place,
            event=metadata.event,
            note=photographers_words(metadata.description, story.text),
            keywords=metadata.keywords,
        )

    def features(self, story: Story, photos: Sequence[GivenPhoto]) -> list[SampleFeatures]:
        """Return what BuildFeatures would cache for each photo, but for its description."""
        return LiveFeatures(self.encoders, self.settings).of(story, [(photo.jpeg, photo.position) for photo in photos])

    def draft_story(
        self,
        story: Story,
        photos: Sequence[GivenPhoto],
        wishes: Wishes,
        candidates: int | None = None,
        cache: Path | None = None,
    ) -> Iterator[PhotoDrafts]:
        """Draft a story's photos together, and yield their drafts in the order given.

        The folder `cache` keeps this story's features, so that a second call encodes only what has changed.
        """
        live = LiveFeatures(self.encoders, self.settings, cache)
        drafter = self.drafter
        if self.run is None:
            passage_encoder: Any = self.encoders[PASSAGES]
            drafter = dataclasses.replace(drafter, scene_vectors=passage_encoder.scene_vectors())
        features = live.of(story, [(photo.jpeg, photo.position) for photo in photos])
        requests = []
        for photo, of_photo in zip(photos, features, strict=True):
            requests.append(PhotoRequest(of_photo, self._witnesses(photo, story, wishes), wishes.template, photo.jpeg))

        names = [person.name for person in story.people if not person.titles]
        names += [name for request in requests if request.witnesses.tags for name in request.witnesses.tags.names]
        roster = (*self.roster, *archive_titles(self.data, names, story.spacy_model))
        describe = live.describe if DESCRIPTIONS in self.encoders else None
        yield from drafter.draft([StoryRequest(story, requests)], roster, candidates, describe)
        live.drop_unused()

    def __call__(
        self,
        photo: str | Path | bytes | None,
        article: str | Path,
        *,
        headline: str | None = None,
        position: int | None = None,
        template: str | Sequence[str] | None = None,
        alternatives: int = 0,
        who: str | None = None,
        when: str | datetime.date | None = None,
        where: str | None = None,
        date: str | datetime.date | None = None,
        best_guess: bool = False,
    ) -> list[Draft]:
        """Return the draft for an editor, or else the `best_guess`, and then up to `alternatives` others.

        `article` is the text itself or a file's `Path`, and `date` is when it is published.
        """
        if not 0 <= alternatives <= MAX_ALTERNATIVES:
            raise JoganicError(f"--alternatives must be from 0 to {MAX_ALTERNATIVES}, not {alternatives}.")
        wishes = Wishes.of(who, when, where, template, date)
        if self.settings.decoding.ignore_position:
            position = None
        side = self.settings.download.photo_side
        if photo is None:
            given = GivenPhoto(None, position=position)
        elif isinstance(photo, bytes):
            given = GivenPhoto(*jpeg_and_metadata(photo, side), position=position)
        else:
            given = GivenPhoto(*read_photo(Path(photo).expanduser(), side), Path(photo).name, position)
        story = self.read(read_story(article, headline, position, self.settings.source.encoding), wishes.date)

        # A template and alternatives need candidates to choose among, whatever the run's preset says.
        candidates = self.settings.decoding.candidates
        if self.run and (wishes.template or alternatives):
            candidates = max(candidates, STEERING_CANDIDATES, 2 * alternatives)
        (drafted,) = self.draft_story(story, [given], wishes, candidates)
        first = drafted.best_guess if best_guess else drafted.drafts[0]
        others = [draft for draft in drafted.drafts if draft.caption != first.caption]
        return [first, *others[:alternatives]]


def caption(
    photo: str | Path | bytes | None,
    article: str | Path,
    *,
    run: str | Path = "",
    data_dir: str | Path = "data",
    **keywords: object,
) -> list[Draft]:
    """Draft a caption with `run`, by default the newest. The `keywords` are those of `Captioner` and of its call."""
    for_call = {name: keywords.pop(name) for name in CALL_KEYWORDS if name in keywords}
    return Captioner(run, data_dir, **keywords)(photo, article, **for_call)  # type: ignore[arg-type]
