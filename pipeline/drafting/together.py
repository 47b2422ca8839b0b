"""Drafting an article's photos together."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.writers.cache import SampleKeys
from warehouse.hashing import digest

_GIVES_WAY = 0.5


class Order(NamedTuple):
    keys: SampleKeys
    request: DraftRequest
    together: tuple[SampleKeys, ...] = ()  # all the photos of its article, for a run that finds subjects


def photos_together(keys: Iterable[SampleKeys]) -> tuple[SampleKeys, ...]:
    """The distinct photos of an article, in an order that ignores the source's."""
    return tuple(sorted(set(keys), key=digest))


def apart(choices: Sequence[tuple[str | None, list[Draft]]]) -> list[Draft]:
    """One draft for each (photo's key, its drafts) of an article, so that two photos do not get the same.

    The surer photo keeps its draft. The other takes its next, if that is as sound and not much less likely.
    """
    owners: dict[str, str | None] = {}
    chosen = {}
    for at in sorted(range(len(choices)), key=lambda at: (-(choices[at][1][0].confidence or 0), choices[at][0] or "")):
        photo, (best, *others) = choices[at]
        fit = [
            each
            for each in others
            if len(each.untraced) <= len(best.untraced)
            and each.unmet.keys() <= best.unmet.keys()
            and (each.confidence or 0) >= _GIVES_WAY * (best.confidence or 0)
        ]
        chosen[at] = next((each for each in (best, *fit) if owners.get(each.caption, photo) == photo), best)
        owners.setdefault(chosen[at].caption, photo)
    return [chosen[at] for at in range(len(choices))]
