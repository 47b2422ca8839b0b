"""What the editor, or the photo's metadata, knows and the model cannot see."""

import datetime
import re
from contextlib import suppress
from typing import NamedTuple

from pipeline.drafting import dates, places
from pipeline.drafting.house_style import HouseStyle
from warehouse.items.labels import COMPONENTS, Template

_PLAIN = HouseStyle()


class Facts(NamedTuple):
    who: str | None = None
    when: str | None = None
    where: str | None = None

    @classmethod
    def gather(
        cls, given: "Facts", taken: str | None, place: str | None, template: Template | None, style: HouseStyle = _PLAIN
    ) -> "Facts":
        """The editor's facts always count. Metadata fills gaps, unless a template leaves that component out."""
        wanted = dict(zip(COMPONENTS, template or (True,) * len(COMPONENTS), strict=True))
        who, when, where = (" ".join((fact or "").split()) or None for fact in given)
        when = when or (taken if wanted["when"] else None)
        where = where or (places.in_style(place, style.place_style) if place and wanted["where"] else None)
        return cls(who, _in_words(when, style.date_style) if when else None, where)

    def supplied(self) -> dict[str, str]:
        return {name: fact for name, fact in self._asdict().items() if fact}


def _in_words(when: str, style: str) -> str:
    """Anything but an ISO date is returned as it is."""
    if re.fullmatch(r"\d{4}-\d\d-\d\d", when):
        with suppress(ValueError):
            return dates.in_style(datetime.date.fromisoformat(when), style)
    return when
