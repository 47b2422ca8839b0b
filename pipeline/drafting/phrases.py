"""How common each phrase is in the training captions. Drafting weights phrases by their rarity."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from pipeline.support.metric_protocol import prepare
from warehouse.trained.runs import Phrase

ORDERS = range(1, 5)

_MAX_CAPTIONS = 20_000  # enough to tell common phrases from rare ones


def ngrams(words: list[str], order: int) -> Counter[str]:
    return Counter(" ".join(words[start : start + order]) for start in range(len(words) - order + 1))


def count_phrases(captions: Iterable[str], earlier: Iterable[Phrase] = ()) -> Iterator[Phrase]:
    """The phrases that several captions share, with an `earlier` run's. The empty one gives the number of captions."""
    counts = Counter({phrase.words: phrase.captions for phrase in earlier})
    for caption in islice(captions, _MAX_CAPTIONS):
        words = prepare(caption).split()
        counts.update(["", *(phrase for order in ORDERS for phrase in ngrams(words, order))])
    return (Phrase(words=words, captions=count) for words, count in counts.items() if count > 1)
