"""`review.html`: the drafts beside their photos, for an editor to correct."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pipeline.desk.photos import DeskPhoto
from pipeline.desk.spreadsheet import COLUMNS, cells
from pipeline.drafting.baselines import RULES
from pipeline.drafting.briefs import subject_of
from pipeline.drafting.draft import Draft
from pipeline.drafting.style import HouseStyle
from pipeline.drafting.trace import ARTICLE, BLANK, SUPPLIED
from pipeline.pages import data_address, write_page
from pipeline.reading.clean import storable
from pipeline.subjects.evidence import Evidence, Known
from pipeline.subjects.people import Story
from pipeline.writers.brief import joined
from warehouse.atomic import replacing

_PEOPLE = 40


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
            own |= {"draft": best.caption, "check": "; ".join(best.warnings), "confidence": best.confidence}
        return own


def _titled_name(draft: Draft) -> str:
    """Return the subject as the draft has them. A title is that person's, so it must go when they are swapped out."""
    return joined(list(takewhile(lambda part: part.kind != "action", draft.parts))).strip()


def _person(index: int, story: Story) -> dict[str, str]:
    person = story.people[index]
    titled = joined(subject_of(Evidence((Known(person.name, index),), ""), story).parts)
    return {"name": person.name, "titled": titled, "sentence": story.sentence_at(person.introduction[0])}


def _card(drafted: Drafted, photo: DeskPhoto | str, style: HouseStyle) -> dict[str, object]:
    card: dict[str, object] = {"id": drafted.id, "name": storable(drafted.image.name), "row": cells(drafted.row)}
    if isinstance(photo, str):
        return card | {"reason": storable(photo)}
    said, traces = photo.said, [traced for draft in drafted.drafts for traced in draft.traces]
    facts = {"Tagged": ", ".join(said.people.names) if said.people else None, "Description": said.description}
    facts |= {"Event": said.event, "Place": said.place, "Taken": said.taken, "By": said.creator, "Credit": said.credit}
    return card | {
        "image": data_address(photo.preview, "image/jpeg"),
        "said": {name: value for name, value in facts.items() if value},
        "credit": style.credit(said.creator, said.credit),
        "drafts": [{"text": x.caption, "checks": x.warnings, "confidence": x.confidence} for x in drafted.drafts],
        "likely": [name for name, _ in drafted.drafts[0].people if name],
        "titled": sorted({_titled_name(draft) for draft in drafted.drafts} - {""}),
        "sources": {each.text: each.sentence for each in traces if each.source in (ARTICLE, SUPPLIED)},
    }


def write_review(
    path: Path,
    story: Story,
    style: HouseStyle,
    common: Mapping[str, object],
    photos: Sequence[tuple[Drafted, DeskPhoto | str]],
) -> None:
    """`common` has the cells that every row of `drafts.csv` shares."""
    run = photos[0][0].run
    prominent = sorted(range(len(story.people)), key=lambda index: -len(story.people[index].mentions))[:_PEOPLE]
    review = {
        "columns": COLUMNS,
        "common": cells(common),
        "blank": BLANK.pattern,
        "limit": style.max_caption_characters,
        "people": [_person(index, story) for index in prominent],
        "photos": [_card(drafted, photo, style) for drafted, photo in photos],
    }
    with replacing(path) as temporary:
        title = common["headline"] or story.text.partition("\n")[0][:120]
        write_page(
            temporary, "review", review=review, title=title, story=common["article"], run=None if run == RULES else run
        )
