"""Other splits than the source's, for cross-validation and learning curves. An article is never in two.

A build's tables: each record becomes a sample or a reject.

What is printed of a build.
"""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TypeVar

from pipeline.features.registry import FEATURES
from pipeline.features.text import TokenLimits
from pipeline.labels import length_statistics
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.settings.experiments import DivisionSettings
from pipeline.text_tables import counted
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, CaptionLabels
from warehouse.layout import ARTICLE_LABELS, ARTICLE_LENGTHS, CAPTION_LABELS, ENTITY_FEATURES, DataDir
from warehouse.scratch import RowIndex
from warehouse.stages.manifest import Build, Encoded, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, NOTICES, RECORDS, REJECTS, SPLITS, Record, Reject
from warehouse.tables.schemas import ENTITIES, SAMPLES, STATISTICS, Entity, Sample, Statistic, template_columns
from warehouse.tables.table import Table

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


Row = TypeVar("Row")
_EXTRA = 200  # names of the source's other columns that a build lists
_RECORD_FIELDS = [field.name for field in dataclasses.fields(Record)]


def build_features(workspace: Workspace, build: str, earlier: Mapping[str, Output]) -> WorkSummary[Build]:
    """Write the build's tables from the outputs of the `earlier` stages, which are given by task."""

    def gathered(table: Table[Row]) -> Iterator[Row]:
        return chain.from_iterable(table.read(output.folder) for output in earlier.values())

    folder, ingested = workspace.folder, earlier["Ingest"].folder
    stores = {kind: name for output in earlier.values() for kind, name in output.stores.items()}
    items = {kind: workspace.data.store(kind, name) for kind, name in stores.items()}
    limits = TokenLimits(ingested, workspace.settings, items[ARTICLE_LENGTHS])
    lengths: dict[tuple[str, str], int] = {}
    splits, reasons, training, without_photos = Counter[str](), Counter[str](), SetDigest(), SetDigest()

    dates, extra_columns = SetDigest(), set[str]()
    new_splits = divided(ingested, workspace.settings.division)

    def mentions(record: Record) -> Iterator[Entity]:
        found = ArticleLabels.unpack(items[ARTICLE_LABELS][record.article_key]).mentions
        known = [None] * len(found)
        if ENTITY_FEATURES in items:
            known = EntityFeatures.unpack(items[ENTITY_FEATURES][record.article_key]).in_kb.tolist()
        for mention, in_kb in zip(found, known, strict=True):
            yield Entity(
                article_id=record.article_id,
                article_key=record.article_key,
                component=mention.component,
                in_kb=in_kb,
                **mention._asdict(),
            )

    with (
        closing(RowIndex(DOWNLOADS, "image", gathered(DOWNLOADS))) as downloads,
        SAMPLES.writer(folder) as samples,
        REJECTS.writer(folder) as rejects,
        ENTITIES.writer(folder) as entity_rows,
        progress("Joining", RECORDS.count(ingested), "photos") as advance,
    ):
        for reject in gathered(REJECTS):
            rejects.add(reject)
            reasons[reject.reason] += 1
        for record in gathered(RECORDS):
            advance(1)
            if new_splits is not None:
                if record.sample_id not in new_splits:
                    continue
                record = dataclasses.replace(record, split=new_splits[record.sample_id])
            photo = downloads[record.image] if record.image else None
            if photo and not photo.photo_key:
                rejects.add(
                    Reject(sample_id=record.sample_id, stage="DownloadImages", reason=photo.status, detail=photo.detail)
                )
                reasons[photo.status] += 1
                continue
            text_key, article = limits.text_key(record.article_key), (record.article_id, record.article_key)
            if article not in lengths:
                lengths[article] = limits.length(record.article_key)
                for entity in mentions(record):
                    entity_rows.add(entity)
            labels = CaptionLabels.unpack(items[CAPTION_LABELS][digest(record.caption)]) if record.caption else None
            template = labels.template if labels else None
            sample = Sample(
                **{name: getattr(record, name) for name in _RECORD_FIELDS},
                **template_columns(template),
                build=build,
                article_tokens=lengths[article],
                text_key=text_key,
                photo_key=photo.photo_key if photo else None,
                download_key=photo.download_key if photo else None,
                photo_taken=photo.taken if photo else None,
                photo_place=photo.place if photo else None,
                photo_people=photo.people if photo else None,
            )
            samples.add(sample)
            splits[record.split] += 1
            extra_columns.update(json.loads(record.extra) if record.extra else ())
            if record.caption and record.split != "test":
                dates.add(record.sample_id, record.date)
                for examples, photo_key in ((training, sample.photo_key), (without_photos, None)):
                    features = (text_key, photo_key, record.position, bool(record.headline))
                    examples.add(record.sample_id, record.split, record.caption, template, features)
    if not samples.count:
        raise JoganicError(f"No record is usable: {dict(reasons)}.")

    DOWNLOADS.write(folder, gathered(DOWNLOADS))
    NOTICES.write(folder, gathered(NOTICES))
    photos = Statistic(topic="summary", name="samples", value=samples.count)
    STATISTICS.write(folder, chain([photos], gathered(STATISTICS), length_statistics(list(lengths.values()), "tokens")))
    encoded = {name: earlier[FEATURES[name].task].details for name in {"text", *workspace.settings.feature_names}}
    encoders = {name: each.encoder for name, each in sorted(encoded.items()) if isinstance(each, Encoded)}
    return WorkSummary(
        digests={
            "training": training.hex(),
            "training without photos": without_photos.hex(),
            "training dates": dates.hex(),
            "samples": samples.digest,
        },
        computed=samples.count,
        rejected=rejects.count,
        stores=stores,
        cache_versions={kind: each for output in earlier.values() for kind, each in output.cache_versions.items()},
        figures={"source": earlier["Ingest"].recipe.inputs["source"], "extra_columns": sorted(extra_columns)[:_EXTRA]},
        details=Build(build, len(lengths), dict(splits), dict(reasons), encoders, ingested.name),
    )


def coverage(build: Output) -> str:
    rows = (row for row in STATISTICS.read(build.folder) if row.name.endswith("knowledge base"))
    return ", ".join(f"{row.value:.1f}% of{row.name[1:]}" for row in rows) or "none"


def build_summary(data: DataDir, build: Output[Build]) -> str:
    details = build.details
    splits = ", ".join(f"{details.splits.get(split, 0):,} {split}" for split in SPLITS)
    lines = [
        f"The current build is {details.build}",
        f"samples   {build.computed:,} ({splits}) from {details.articles:,} articles",
        f"rejects   {counted(Counter(details.reasons))}",
        f"notices   {counted(Counter(notice.kind for notice in NOTICES.read(build.folder)))}",
        f"entities  {coverage(build)}",
        f"tables    {data.tables}",
    ]
    return "\n  ".join(lines)
