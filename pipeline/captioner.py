"""One photo in, drafts out, with no data directory to build: `joganic caption` as a Python function."""

import dataclasses
import datetime
import os
import re
from collections.abc import Sequence
from pathlib import Path

from pipeline.decoder.cache import SampleFeatures
from pipeline.decoder.photo_position import PhotoPosition
from pipeline.download_images.prepare import MAX_BYTES, prepare_photo
from pipeline.drafting.dates import date_of
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.subject_drafter import drafter_for
from pipeline.encode_articles.token_limits import is_read_to_end
from pipeline.features import FEATURES, encoders_of
from pipeline.ingest.normalise import MAX_ARTICLE_CHARACTERS, prepare_article
from pipeline.ingest.parsers.html_page import parse_page
from pipeline.label_components.labeller import label_article
from pipeline.settings.of_run import settings_of
from pipeline.settings.templates import AUTO, template_of
from pipeline.settings.training import PASSAGES
from pipeline.support.files.opening import MAX_RECORD_BYTES, decode_text
from warehouse.errors import JoganicError
from warehouse.items.photos import Photo
from warehouse.layout import DataDir
from warehouse.trained.names import find_run

CALL_KEYWORDS = ("headline", "position", "template", "alternatives", "who", "when", "where", "date")
MAX_ALTERNATIVES = 20
MAX_FACT_CHARACTERS = 200
_STEERING_CANDIDATES = 16
_WHOLE_PAGE = re.compile(r"<!doctype html|</?(?:html|head|body)[\s>]", re.IGNORECASE)  # and not only an HTML body


class Captioner:
    """A run with its encoders loaded once, for many photos. `settings` are those of decoding, such as `beam_size`."""

    def __init__(self, run: str | Path = "", data_dir: str | Path = "data", **settings: object) -> None:
        self.run = find_run(DataDir.at(data_dir), str(run))
        self.settings = settings_of(self.run, settings)
        self.encoders = encoders_of(self.run, self.settings)
        self._drafter = drafter_for(self.run, self.settings)

    def features(self, photo: Photo | None, text: str, position: PhotoPosition) -> SampleFeatures:
        """What BuildFeatures would cache for this photo and article."""
        labels = label_article(text, self.settings.labels.spacy_model)
        whole = is_read_to_end(self.settings, position.paragraphs_before, has_photo=photo is not None)
        limit = None if whole else self.settings.text.text_tokens
        inputs = {"photo_key": photo.jpeg if photo else None, "article_key": (text, labels), "text_key": (text, limit)}
        items = {}
        for name, encoder in self.encoders.items():
            if (given := inputs[FEATURES[name].key_column]) and (photo or name != PASSAGES):
                (items[name],) = map(FEATURES[name].unpack, encoder([given]))
        return SampleFeatures(items, labels, position)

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
        when = f"{when:%Y-%m-%d}" if isinstance(when, datetime.date) else when
        template = template if template is None or isinstance(template, str) else "+".join(template) or "none"
        if any(len(fact or "") > MAX_FACT_CHARACTERS for fact in (who, when, where)):
            raise JoganicError(f"--who, --when and --where take at most {MAX_FACT_CHARACTERS} characters each.")
        flags = template_of(template) if template and template.strip().lower() != AUTO else None
        side = self.settings.download.photo_side
        picture = None if photo is None else prepare_photo(_content(photo, MAX_BYTES), side)
        text, placed = read_story(article, headline, None if self.settings.decoding.ignore_position else position)
        metadata = (picture.taken, picture.place) if picture and self.settings.decoding.photo_metadata else (None, None)
        features = self.features(picture, text, placed)
        facts = Facts.gather(Facts(who, when, where), *metadata, flags)
        try:
            day = date_of(metadata[0], str(date)[:10] if date else None)
        except ValueError:
            raise JoganicError(f"--date takes a day such as 2024-03-05, not {date!r}.") from None
        day = day if self.settings.decoder.finds_subject else None
        request = DraftRequest(text, features.labels, placed, flags, facts, day)
        # Steering and alternatives need candidates to choose among, whatever the run's preset says.
        least = max(_STEERING_CANDIDATES, 2 * alternatives) if flags or alternatives else 0
        (drafts,) = self._drafter.draft([features], [request], max(least, self.settings.decoding.candidates))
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


def _content(source: str | Path | bytes, limit: int) -> bytes:
    if isinstance(source, bytes):
        return source
    try:
        with Path(source).expanduser().open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise JoganicError(f"{source} cannot be read: {error.strerror}.") from None
    if len(content) > limit:
        raise JoganicError(f"{source} is larger than the limit of {limit:,} bytes.")
    return content


def read_story(article: str | Path, headline: str | None, position: int | None) -> tuple[str, PhotoPosition]:
    """The article's text as a build would store it, and the photo's position in it."""
    if isinstance(article, str) and (
        re.fullmatch(r".{1,300}\.(txt|html?|md|docx?|pdf|rtf)", article, re.IGNORECASE) or os.path.isfile(article)  # noqa: PTH113
    ):
        raise JoganicError(f"A string is taken as the article's text. To read a file, pass Path({article!r}).")
    body = decode_text(_content(article, MAX_RECORD_BYTES)) if isinstance(article, Path) else article
    if "\0" in body or body.startswith(("%PDF", "{\\rtf")):
        raise JoganicError("The article is not plain text or HTML. Save it as text; the photo comes first.")
    if is_page := bool(_WHOLE_PAGE.search(body)):
        page = parse_page(body)
        if page.blocked:
            raise JoganicError("The article is a bot-check page. Save the story itself, or paste its text in a file.")
        body, headline = "\n".join(page.paragraphs), headline or page.headline
    if len(body) > MAX_ARTICLE_CHARACTERS:
        raise JoganicError(f"The article is longer than the limit of {MAX_ARTICLE_CHARACTERS:,} characters.")
    prepared = prepare_article(headline, body, plain=is_page)
    if not (paragraphs := prepared.paragraphs[-1]):
        raise JoganicError("The article is empty. Give its text, one paragraph a line.")
    if position is not None and not 0 <= position <= paragraphs:
        raise JoganicError(f"--position counts the paragraphs before the photo: 0 to {paragraphs} for this article.")
    return prepared.text, PhotoPosition(position, bool(prepared.headline))
