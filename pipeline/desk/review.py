"""`review.html`: the drafts beside their photos, for an editor to correct."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.desk.photos import DeskPhoto
from pipeline.desk.spreadsheet import COLUMNS, cells
from pipeline.drafting.baselines import RULES
from pipeline.drafting.doubts import BLANK
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.introductions import introduced
from pipeline.drafting.trace import ARTICLE, SUPPLIED
from pipeline.pages import data_address, write_page
from pipeline.reading.clean import storable
from pipeline.subjects.people import Person, find_people, named_in, titles_at
from warehouse.atomic import replacing
from warehouse.items.labels import Mention

_PEOPLE = 40


def checks_of(draft: Draft) -> list[str]:
    untraced = (f"Not in the article: {words}" for words in draft.untraced)
    return [*untraced, *(f"No {name}: {why}" for name, why in draft.unmet.items()), *draft.checks]


class Drafted(NamedTuple):
    """One photo of a story."""

    id: str
    image: Path
    run: str  # or `rules`
    drafts: list[Draft]  # the best first; none if there is a `reason`
    reason: str | None = None

    @property
    def row(self) -> dict[str, object]:
        """Its own cells in `drafts.csv`."""
        own: dict[str, object] = {"id": self.id, "image": self.image, "run": self.run, "check": self.reason}
        for best in self.drafts[:1]:
            own |= {"draft": best.caption, "check": "; ".join(checks_of(best)), "confidence": best.confidence}
        return own


def _titled_names(draft: Draft, cast: Sequence[Person]) -> Iterator[str]:
    """Each person as the draft has them. A title is that person's, so it must go when they are swapped out."""
    names = [Mention(each.start, each.end, each.label, each.text) for each in draft.traces if each.label == "PERSON"]
    for start, end in {*named_in(draft.caption, names, cast).values(), *(each[:2] for each in names)}:
        for title in titles_at(draft.caption, (start, end), cast):
            if draft.caption.endswith(f"{title} ", 0, start):
                start -= len(title) + 1
            elif after := re.match(rf", {re.escape(title)}(?:,|(?=\.|$))", draft.caption[end:]):
                end += after.end()
        yield draft.caption[start:end]


def _person(person: Person, story: DraftRequest) -> dict[str, str]:
    sentences = story.labels.sentences
    start, end = sentences[max(0, bisect_right(sentences, person.introduction[0], key=lambda span: span[0]) - 1)]
    titled = introduced(person.name, story.text, story.labels)
    return {"name": person.name, "titled": titled, "sentence": story.text[start:end]}


def _card(drafted: Drafted, photo: DeskPhoto | str, story: DraftRequest, cast: Sequence[Person]) -> dict[str, object]:
    card: dict[str, object] = {"id": drafted.id, "name": storable(drafted.image.name), "row": cells(drafted.row)}
    if isinstance(photo, str):
        return card | {"reason": storable(photo)}
    said, traces = photo.said, [traced for draft in drafted.drafts for traced in draft.traces]
    facts = {"Tagged": ", ".join(said.people.names) if said.people else None, "Description": said.description}
    facts |= {"Event": said.event, "Place": said.place, "Taken": said.taken, "By": said.creator, "Credit": said.credit}
    return card | {
        "image": data_address(photo.preview, "image/jpeg"),
        "said": {name: value for name, value in facts.items() if value},
        "credit": story.style.credit(said.creator, said.credit),
        "drafts": [{"text": x.caption, "checks": checks_of(x), "confidence": x.confidence} for x in drafted.drafts],
        "likely": [name for name, _ in drafted.drafts[0].people if name],
        "titled": sorted({words for draft in drafted.drafts for words in _titled_names(draft, cast)}),
        "sources": {each.text: each.sentence for each in traces if each.source in (ARTICLE, SUPPLIED)},
    }


def write_review(
    path: Path, story: DraftRequest, common: Mapping[str, object], photos: Sequence[tuple[Drafted, DeskPhoto | str]]
) -> None:
    """`common` has the cells that every row of `drafts.csv` shares."""
    cast, run = find_people(story.text, story.labels), photos[0][0].run
    prominent = sorted(cast, key=lambda person: -len(person.mentions))[:_PEOPLE]
    review = {
        "columns": COLUMNS,
        "common": cells(common),
        "blank": BLANK.pattern,
        "limit": story.style.max_caption_characters,
        "people": [_person(person, story) for person in prominent],
        "photos": [_card(drafted, photo, story, cast) for drafted, photo in photos],
    }
    with replacing(path) as temporary:
        title = common["headline"] or story.text.partition("\n")[0][:120]
        write_page(
            temporary, "review", review=review, title=title, story=common["article"], run=None if run == RULES else run
        )
