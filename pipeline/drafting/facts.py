"""What the editor, or the photo's metadata, knows and the model cannot see."""

import datetime
import re
from contextlib import suppress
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
        who, when, where = (" ".join((fact or "").split()) or None for fact in given)
        when = when or (taken if wanted["when"] else None)
        return cls(who, _in_words(when) if when else None, where or (place if wanted["where"] else None))

    def supplied(self) -> dict[str, str]:
        return {name: fact for name, fact in self._asdict().items() if fact}


def _in_words(when: str) -> str:
    """An ISO date as in "May 4, 2019". Anything else is returned as it is."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", when):
        with suppress(ValueError):
            day = datetime.date.fromisoformat(when)
            return f"{day:%B} {day.day}, {day.year}"
    return when
