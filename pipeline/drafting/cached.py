"""Drafting from the feature cache."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.decoder.cache import FeatureCache, SampleFeatures, SampleKeys
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.subject_drafter import SubjectDrafter
from pipeline.subjects.ranker import Ranking
from warehouse.hashing import digest

GREEDY_BATCH = 64
_KEPT = 3  # drafts of a photo, so that it can give way to another photo of its article
_GIVES_WAY = 0.5


class Order(NamedTuple):
    keys: SampleKeys
    request: DraftRequest
    together: tuple[SampleKeys, ...] = ()  # all the photos of its article, for a run that finds subjects


@dataclass(frozen=True)
class CachedDrafter:
    """A job for `compute_missing`."""

    drafter: Drafter
    cache: FeatureCache
    _last_article: dict[tuple[SampleKeys, ...], list[Ranking]] = field(default_factory=dict)  # a gallery spans chunks

    @property
    def chunk_size(self) -> int:
        """Large, since a step reads every weight however few captions it extends."""
        decoding = self.drafter.decoding
        if isinstance(self.drafter, SubjectDrafter) and decoding.candidates > 16:
            return 256 // decoding.candidates  # memory grows with its readings of each article
        return 16 if decoding.candidates or decoding.beam_size > 1 else GREEDY_BATCH

    def prepared(self, orders: Sequence[Order]) -> tuple[list[SampleFeatures], list[DraftRequest]]:
        requests, rankings = [], self._last_article
        for keys, request, together in orders:
            if isinstance(self.drafter, SubjectDrafter):
                if together not in rankings:
                    rankings.clear()
                    rankings[together] = self.drafter.rankings(request.text, (self.cache[each] for each in together))
                request = dataclasses.replace(request, ranking=rankings[together][together.index(keys)])
            requests.append(request)
        return [self.cache[order.keys] for order in orders], requests

    def __call__(self, orders: Sequence[Order]) -> list[bytes]:
        """Each item has a draft on each line, the best first."""
        kept = _KEPT if isinstance(self.drafter, SubjectDrafter) else 1
        return [b"\n".join(map(Draft.pack, drafts[:kept])) for drafts in self.drafter.draft(*self.prepared(orders))]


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
