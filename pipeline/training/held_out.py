"""Learning to choose, from drafts for captions that the decoder has not seen."""

import dataclasses
import gc
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from more_itertools import chunked

from pipeline.drafting.cached import CachedDrafter
from pipeline.drafting.chooser import MIN_PHOTOS, Chooser, Judged
from pipeline.drafting.dates import date_of
from pipeline.drafting.draft import DraftRequest
from pipeline.drafting.phrases import Consensus
from pipeline.drafting.pool import Pool
from pipeline.drafting.subject_drafter import SubjectDrafter
from pipeline.drafting.together import Order, photos_together
from pipeline.labels import load_spacy
from pipeline.runtime.hardware import Hardware
from pipeline.runtime.progress import progress
from pipeline.settings import BuildSettings
from pipeline.settings.of_run import settings_of
from pipeline.subjects.people import has_surname
from pipeline.training.examples import Example
from pipeline.training.subjects import Archive
from warehouse.items.labels import CaptionLabels
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder

_CANDIDATES = 16
_LARGEST_FOLD = 0.25  # of the training captions


def _whole_articles(rows: Sequence[Example], room: int) -> list[Example]:
    sizes, articles = Counter(row.keys.article_key for row in rows), set()
    for key in sorted(sizes):
        if sizes[key] <= room:
            articles.add(key)
            room -= sizes[key]
    return [row for row in rows if row.keys.article_key in articles]


def hold_out(
    train: Sequence[Example], val: Sequence[Example], wanted: int, start: RunFolder | None
) -> tuple[list[Example], list[Example]]:
    """About `wanted` captions that a `start` has not seen: from `val`, and if those are few, a fold of `train`."""
    seen = {row.article_key for row in TRAINING_ARTICLES.read(start.path)} if start else set()
    new, unseen = ([row for row in rows if row.keys.article_key not in seen] for rows in (train, val))
    held = _whole_articles(unseen, wanted)
    fold = _whole_articles(new, min(wanted - len(held), int(_LARGEST_FOLD * len(train))))
    worth_training = 2 * len(held) < wanted and len(held) + len(fold) >= MIN_PHOTOS
    return held, fold if worth_training else []


def held_out_pools(
    run: RunFolder, archive: Archive, rows: Sequence[Example], build: BuildSettings
) -> Iterator[tuple[Example, Pool, Consensus]]:
    """Every other article is drafted with no positions. Decoding is the preset's, whatever else the user asked for."""
    settings = settings_of(run, {"device": build.device, "precision": build.precision})
    decoding = dataclasses.replace(settings.decoding, candidates=settings.decoding.candidates or _CANDIDATES)
    drafter = SubjectDrafter(run.path, decoding, settings.labels.spacy_model, Hardware.of(build))
    job, labels = CachedDrafter(drafter, archive.cache), archive.cache.only()

    def orders() -> Iterator[tuple[Example, Order]]:
        for text, own in archive.by_article(rows):
            own = [row.unplaced() if int(row.keys.article_key, 16) % 2 else row for row in own]
            together = photos_together(row.keys for row in own)
            for row in own:
                request = DraftRequest(text, labels[row.keys].labels, row.keys.position, date=date_of(None, row.date))
                yield row, Order(row.keys, request, together)

    with progress("Drafting held-out captions", len(rows), "captions") as advance:
        for chunk in chunked(
            sorted(orders(), key=lambda pair: (pair[0].keys.article_key, pair[0].sample_id)), job.chunk_size
        ):
            pools = drafter.pools(*job.prepared([order for _, order in chunk]), decoding.candidates)
            yield from ((row, pool, drafter.consensus) for (row, _), pool in zip(chunk, pools, strict=True))
            advance(len(chunk))


def judged(row: Example, pool: Pool, consensus: Consensus, published: CaptionLabels) -> Judged:
    """Only the soundest candidates, since no other can be chosen."""
    soundest = min(each.faults for each in pool.candidates.values())
    pairs = zip(pool.candidates.values(), pool.signs(consensus), strict=True)
    drafts, signs = zip(*((each.draft, signs) for each, signs in pairs if each.faults == soundest), strict=True)
    cider = 10 * consensus.agreement([draft.caption for draft in drafts], [row.caption])[:, 0]
    wrong = np.array([bool(draft.names) and not has_surname(row.caption, draft.names[0]) for draft in drafts])
    return Judged(list(signs), cider, wrong, any(each.label == "PERSON" for each in published.mentions))


def learn_choice(run: RunFolder, archive: Archive, rows: Sequence[Example], build: BuildSettings) -> Chooser:
    """`run` must not have been trained on these `rows`."""
    pools = held_out_pools(run, archive, rows, build)
    chooser = Chooser.fit([judged(row, pool, consensus, archive.labels(row)) for row, pool, consensus in pools])
    load_spacy.cache_clear()
    gc.collect()
    return chooser
