"""Gathers what `review.html` shows: each photo with its drafts and choices, and the story's places and dates."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.desk.photos import DeskPhoto
from pipeline.desk.spreadsheet import COLUMNS, MAY_HAVE_BRACKETS, story_title
from pipeline.drafting.draft import Choice, Draft
from pipeline.drafting.trace import BLANK
from pipeline.pages import data_address, write_page
from pipeline.reading.clean import storable
from pipeline.subjects.people import Story
from warehouse.atomic import replacing
from warehouse.items.labels import Mention

_MAX_PHRASES = 9
_PREPOSITION = re.compile(r"\b(?:in|at|on|near|outside|inside) (?:the )?$", re.IGNORECASE)  # "at the " before a name
# "Monday", "March 4", "Nov. 5, 2024" or "5 November"
_ONE_DAY = re.compile(r"[A-Z][a-z]{2,5}day\b|[A-Z][a-z]{2,8}\.? \d\d?\b|\d\d? [A-Z][a-z]{2,8}")


class Card(NamedTuple):
    """One photo of the page."""

    photo: DeskPhoto
    row: dict[str, str]  # its own cells in the sheet
    drafts: Sequence[Draft]
    choices: Sequence[Choice]
    alt_text: str
    edited_at: float | None  # when the sheet was saved, if this row has the editor's work


def write_review(path: Path, story: Story, common: dict[str, str], cards: Sequence[Card], limit: int) -> None:
    """Write the page. `common` has the cells that all rows share, and `limit` is a caption's greatest length, or 0."""
    title = story_title(common.get("headline"), common["article"])
    review = {
        "title": title,
        "columns": COLUMNS,
        "common": common,
        "blank": BLANK.pattern,
        "mayHaveBrackets": MAY_HAVE_BRACKETS.pattern,
        "limit": limit,
        "people": [person.name for person in story.people],
        "phrases": {kind: _phrases(story, kind) for kind in ("where", "when")},
        "photos": [_card(card, path.parent) for card in cards],
    }
    with replacing(path) as temporary:
        paragraphs = common["article"].split("\n")
        write_page(temporary, "review", review=review, title=title, paragraphs=paragraphs, run=common["run"])


def _card(card: Card, folder: Path) -> dict[str, Any]:
    photo = card.photo
    fields: dict[str, Any] = {"name": storable(photo.path.name), "row": card.row}
    if photo.reason:
        return fields | {"reason": storable(photo.reason)}
    metadata = photo.metadata
    tags = {
        "Tagged": "; ".join(metadata.people.names) if metadata.people else None,
        "Description": metadata.description,
        "Keywords": ", ".join(metadata.keywords),
        "Event": metadata.event,
        "Place": metadata.place,
        "Taken": metadata.taken,
        "Credit": metadata.credit_line,
    }
    return fields | {
        "preview": data_address(photo.preview, "image/jpeg"),
        "fullSize": os.path.relpath(photo.full_size, folder) if photo.full_size else None,
        "tags": {name: text for name, text in tags.items() if text},
        "checks": metadata.checks,
        "altText": card.alt_text,
        "editedAt": card.edited_at,
        "drafts": [_draft(draft) for draft in card.drafts],
        "choices": [choice._replace(draft=_draft(choice.draft))._asdict() for choice in card.choices],  # type: ignore[arg-type]
    }


def _draft(draft: Draft) -> dict[str, Any]:
    parts = [{name: value for name, value in part._asdict().items() if value} for part in draft.parts if part.text]
    return {"parts": parts or [{"text": draft.caption}], "checks": draft.warnings}


def _phrases(story: Story, kind: str) -> list[dict[str, str]]:
    """Return the story's places or days as phrases for a caption, each with a sentence, in the story's order."""
    first_phrases: dict[str, dict[str, str]] = {}
    for mention in story.labels.mentions:
        phrase = _place_phrase(mention, story.text) if kind == "where" else _day_phrase(mention)
        if phrase:
            first_phrases.setdefault(mention.text, {"phrase": phrase, "sentence": story.sentence_at(mention.start)})
    return list(first_phrases.values())[:_MAX_PHRASES]


def _place_phrase(mention: Mention, text: str) -> str | None:
    """Return a place with the story's own preposition, or None. An organisation counts only after "at"."""
    before = _PREPOSITION.search(text[max(0, mention.start - 12) : mention.start])
    preposition = before.group().lower() if before else ""
    if mention.component == "where":
        return (preposition or ("in " if mention.label == "GPE" else "at ")) + mention.text
    return preposition + mention.text if mention.label == "ORG" and preposition.startswith("at ") else None


def _day_phrase(mention: Mention) -> str | None:
    return f"on {mention.text}" if mention.label == "DATE" and _ONE_DAY.match(mention.text) else None
