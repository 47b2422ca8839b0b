"""One photo in, drafts out, with no data directory to build: `joganic caption` as a Python function."""

import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

from more_itertools import chunked

from pipeline.drafting.dates import date_of
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.subject_drafter import drafter_for
from pipeline.drafting.tagged import with_people
from pipeline.features.base import Encoder
from pipeline.features.registry import FEATURES, encoders_of
from pipeline.features.text import is_read_to_end
from pipeline.labels import label_article
from pipeline.photos.prepare import MAX_BYTES, prepare_photo
from pipeline.reading.story import read_file, read_story
from pipeline.settings import Settings
from pipeline.settings.of_run import settings_of
from pipeline.settings.templates import AUTO, template_of
from pipeline.settings.training import PASSAGES
from pipeline.writers.cache import SampleFeatures
from pipeline.writers.photo_position import PhotoPosition
from warehouse.errors import JoganicError
from warehouse.items.labels import ArticleLabels, Template
from warehouse.items.photos import People, Photo
from warehouse.layout import DataDir
from warehouse.trained.names import find_run

CALL_KEYWORDS = ("headline", "position", "template", "alternatives", "who", "when", "where", "date")
MAX_ALTERNATIVES = 20
MAX_FACT_CHARACTERS = 200
STEERING_CANDIDATES = 16
FOR_A_FEW = {"engine": "torch"}  # a quicker engine takes longer to prepare than a story takes to encode


def checked_facts(who: str | None, when: str | datetime.date | None, where: str | None) -> Facts:
    facts = Facts(who, f"{when:%Y-%m-%d}" if isinstance(when, datetime.date) else when, where)
    if any(len(fact or "") > MAX_FACT_CHARACTERS for fact in facts):
        raise JoganicError(f"--who, --when and --where take at most {MAX_FACT_CHARACTERS} characters each.")
    return facts


def checked_template(template: str | Sequence[str] | None) -> Template | None:
    template = template if template is None or isinstance(template, str) else "+".join(template) or "none"
    return template_of(template) if template and template.strip().lower() != AUTO else None


def checked_day(date: str | datetime.date | None) -> datetime.date | None:
    try:
        return date_of(None, str(date)[:10] if date else None)
    except ValueError:
        raise JoganicError(f"--date takes a day such as 2024-03-05, not {date!r}.") from None


def features_of(
    encoders: Mapping[str, Encoder],
    settings: Settings,
    jpegs: Sequence[bytes],
    text: str,
    labels: ArticleLabels,
    position: PhotoPosition,
) -> list[SampleFeatures]:
    """For each of an article's photos, or for the article alone if it has none. The article is encoded once."""
    limit = (
        None
        if is_read_to_end(settings, position.paragraphs_before, has_photo=bool(jpegs))
        else settings.text.text_tokens
    )
    inputs: dict[str, Sequence[Any]] = {
        "photo_key": jpegs,
        "article_key": [(text, labels)],
        "text_key": [(text, limit)],
    }
    found: list[dict[str, Any]] = [{} for _ in range(len(jpegs) or 1)]
    for name, encoder in encoders.items():
        if jpegs or name != PASSAGES:
            chunks = chunked(inputs[FEATURES[name].key_column], encoder.chunk_size)
            items = [FEATURES[name].unpack(item) for chunk in chunks for item in encoder(chunk)]
            for own, item in zip(found, cycle(items)):
                own[name] = item
    return [SampleFeatures(items, labels, position) for items in found]


class Captioner:
    """A run with its encoders loaded once, for many photos. `settings` are those of decoding, such as `beam_size`."""

    def __init__(self, run: str | Path = "", data_dir: str | Path = "data", **settings: object) -> None:
        self.run = find_run(DataDir.at(data_dir), str(run))
        self.settings = settings_of(self.run, {**FOR_A_FEW, **settings})
        self.encoders = encoders_of(self.run, self.settings)
        self.drafter = drafter_for(self.run, self.settings)

    def features(self, photo: Photo | None, text: str, position: PhotoPosition) -> SampleFeatures:
        """What BuildFeatures would cache for this photo and article."""
        labels = label_article(text, self.settings.labels.spacy_model)
        return features_of(self.encoders, self.settings, [photo.jpeg] if photo else [], text, labels, position)[0]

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
    ) -> list[Draft]:
        """The best draft, then up to `alternatives` others.

        `article` is the text itself, or a file's `Path`, and `date` is when it is published.
        """
        if not 0 <= alternatives <= MAX_ALTERNATIVES:
            raise JoganicError(f"--alternatives must be from 0 to {MAX_ALTERNATIVES}, not {alternatives}.")
        given, flags, day = checked_facts(who, when, where), checked_template(template), checked_day(date)
        side = self.settings.download.photo_side
        picture = None if photo is None else prepare_photo(read_file(photo, MAX_BYTES), side)
        position = None if self.settings.decoding.ignore_position else position
        story = read_story(article, headline, position)
        text, placed = story.text, PhotoPosition(position, bool(story.headline))
        metadata = (picture.taken, picture.place) if picture and self.settings.decoding.photo_metadata else (None, None)
        features = self.features(picture, text, placed)
        facts = Facts.gather(given, *metadata, flags, self.drafter.style)
        day = (
            (date_of(metadata[0], None) or day or checked_day(story.date))
            if self.settings.decoder.finds_subject
            else None
        )
        request = DraftRequest(text, features.labels, placed, flags, facts, date=day)
        if picture and self.settings.decoding.photo_metadata:
            request = with_people(request, People.unpack(picture.people))
        # Steering and alternatives need candidates to choose among, whatever the run's preset says.
        least = max(STEERING_CANDIDATES, 2 * alternatives) if flags or alternatives or request.tagged else 0
        (drafts,) = self.drafter.draft([features], [request], max(least, self.settings.decoding.candidates))
        others = [draft for draft in drafts[1:] if not draft.unmet.keys() & facts.supplied().keys()]
        return [drafts[0], *others[:alternatives]]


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


def as_json(draft: Draft) -> dict[str, object]:
    traces = [traced._asdict() for traced in draft.traces]
    return {**dataclasses.asdict(draft), "traces": traces, "untraced": draft.untraced}
