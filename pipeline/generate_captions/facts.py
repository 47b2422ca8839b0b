"""What the editor, or the photo's metadata, knows and the model cannot see."""

import datetime
import re
from typing import NamedTuple

from warehouse.items.labels import COMPONENTS, Template


class Facts(NamedTuple):
    who: str | None = None
    when: str | None = None
    where: str | None = None

    @classmethod
    def gather(cls, given: "Facts", taken: str | None, place: str | None, template: Template | None) -> "Facts":
        """The editor's facts always count. Metadata fills gaps, unless a template leaves that component out."""
        wanted = dict(zip(COMPONENTS, template or (True,) * len(COMPONENTS), strict=True))
        who, when, where = (" ".join(fact.split()) or None if fact else None for fact in given)
        when = when or (taken if wanted["when"] else None)
        return cls(who, when and _in_words(when), where or (place if wanted["where"] else None))

    def supplied(self) -> dict[str, str]:
        return {name: fact for name, fact in self._asdict().items() if fact}


def _in_words(when: str) -> str:
    """An ISO date as a caption has it; anything else as it was typed."""
    try:
        day = datetime.date.fromisoformat(when) if re.fullmatch(r"\d{4}-\d\d-\d\d", when) else None
    except ValueError:
        day = None
    return f"{day:%B} {day.day}, {day.year}" if day else when
