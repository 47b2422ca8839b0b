"""Drafting from the feature cache."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field

from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.drafter import Drafter
from pipeline.drafting.subject_drafter import SubjectDrafter
from pipeline.drafting.together import Order
from pipeline.subjects.ranker import Ranking
from pipeline.writers.cache import FeatureCache, SampleFeatures, SampleKeys

GREEDY_BATCH = 64
_KEPT = 3  # drafts of a photo, so that it can give way to another photo of its article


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

    @property
    def runs_on(self) -> str:
        return self.drafter.hardware.describe()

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
