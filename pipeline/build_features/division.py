"""Other splits than the source's, for cross-validation and learning curves. An article is never in two."""

from pathlib import Path

from pipeline.settings.experiments import DivisionSettings
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.tables.records import RECORDS

_VAL_EVERY = 10


def _stories(records: list[tuple[str, ...]]) -> list[list[str]]:
    """The samples that share an article's id or text, in an order that looks random and ignores the source's."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(name for _, article, key in records for name in (("id", article), ("text", key)))
    for _, article, key in records:
        joined.merge(("id", article), ("text", key))
    stories: dict[object, list[str]] = {}
    for sample, article, _ in records:
        stories.setdefault(joined["id", article], []).append(sample)
    return sorted(stories.values(), key=lambda samples: digest("division", min(samples)))


def divided(ingested: Path, settings: DivisionSettings) -> dict[str, str] | None:
    """The split of each record that is kept, or None if the source's stand."""
    if not settings.fingerprinted():
        return None
    rows = RECORDS.values(ingested, "sample_id", "article_id", "article_key", "split", "caption")
    records = [row[:4] for row in rows if row[4]]
    splits = {sample: split for sample, _, _, split in records}
    if settings.fold:
        (fold, folds), stories = settings.fold_of, _stories([row[:3] for row in records])
        if len(stories) < folds:
            raise JoganicError(f"Only {len(stories)} articles have a caption, which is too few for --folds {folds}.")
        splits = dict.fromkeys(splits, "test")
        for at, story in enumerate((story for at, story in enumerate(stories) if at % folds != fold - 1), 1):
            splits |= dict.fromkeys(story, "train" if at % _VAL_EVERY else "val")
    for split in ("train", "val"):  # both shrink, since a smaller archive has less of each
        stories = _stories([row[:3] for row in records if splits.get(row[0]) == split])
        wanted = settings.train_share * sum(map(len, stories))
        for story in stories:
            if wanted <= 0:
                for sample in story:
                    del splits[sample]
            wanted -= len(story)
    return splits
