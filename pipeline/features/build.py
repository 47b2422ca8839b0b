"""Joining the earlier stages' results into a build, in which each record becomes a sample or a reject."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from pipeline.entities.linker import full_names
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
from warehouse.layout import ARTICLE_LABELS, ARTICLE_LENGTHS, CAPTION_LABELS, ENTITY_FEATURES, INGEST, DataDir
from warehouse.scratch import scratch_database
from warehouse.stages.manifest import Build, Encoded, Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, NOTICES, RECORDS, REJECTS, SPLITS, Download, Record, Reject
from warehouse.tables.schemas import ENTITIES, SAMPLES, STATISTICS, Entity, Sample, Statistic, template_columns

_VAL_EVERY = 10  # In a fold, every tenth training article is for validation.
_MAX_EXTRA_COLUMNS = 200  # A build lists the names of at most this many of the source's own columns.
_RECORD_FIELDS = [field.name for field in dataclasses.fields(Record)]
_DOWNLOAD_FIELDS = [field.name for field in dataclasses.fields(Download)]


class _Captioned(NamedTuple):
    sample_id: str
    article_id: str
    article_key: str
    split: str
    caption: str


def _stories(records: list[_Captioned]) -> list[list[str]]:
    """Return the sample ids in groups that share an article's id or text, in a fixed order that looks random."""
    from scipy.cluster.hierarchy import DisjointSet

    articles = DisjointSet()
    for record in records:
        articles.add(("id", record.article_id))
        articles.add(("text", record.article_key))
        articles.merge(("id", record.article_id), ("text", record.article_key))
    stories: dict[object, list[str]] = {}
    for record in records:
        stories.setdefault(articles["id", record.article_id], []).append(record.sample_id)
    return sorted(stories.values(), key=lambda sample_ids: digest("division", min(sample_ids)))


def divided(ingested: Path, settings: DivisionSettings) -> dict[str, str] | None:
    """Return the split of each record that a fold or a learning curve keeps, or None if the source's splits stand.

    A story's records stay together. The stories are dealt into the folds in turn, and the chosen fold is `test`.
    Every tenth of the other stories is `val`, so a very small archive trains without validation.
    Then `train` and `val` each keep their first stories, until they have `--train-share` of their records.
    """
    if not settings.fingerprinted():  # Neither setting is in use.
        return None
    records = [
        record for record in map(_Captioned._make, RECORDS.values(ingested, *_Captioned._fields)) if record.caption
    ]
    splits = {record.sample_id: record.split for record in records}
    if settings.fold:
        fold, folds = settings.fold_of
        stories = _stories(records)
        if len(stories) < folds:
            raise JoganicError(f"Only {len(stories)} articles have a caption, which is too few for --folds {folds}.")
        splits = dict.fromkeys(splits, "test")
        outside_fold = [story for number, story in enumerate(stories) if number % folds != fold - 1]
        for number, story in enumerate(outside_fold, 1):
            splits |= dict.fromkeys(story, "train" if number % _VAL_EVERY else "val")
    for split in ("train", "val"):  # Both shrink, since a smaller archive has less of each.
        stories = _stories([record for record in records if splits.get(record.sample_id) == split])
        still_wanted = settings.train_share * sum(map(len, stories))
        for story in stories:
            if still_wanted <= 0:
                for sample_id in story:
                    del splits[sample_id]
            still_wanted -= len(story)
    return splits


class _DownloadIndex:
    """The table `downloads` by path or URL. It is kept on disk, so that memory does not grow with the archive."""

    def __init__(self, downloads: Iterable[Download]) -> None:
        self._database = scratch_database()
        self._database.execute("CREATE TABLE downloads (image TEXT PRIMARY KEY, row TEXT)")
        rows = ((row.image, json.dumps({name: getattr(row, name) for name in _DOWNLOAD_FIELDS})) for row in downloads)
        self._database.executemany("INSERT INTO downloads VALUES (?, ?)", rows)

    def __getitem__(self, image: str) -> Download:
        (row,) = self._database.execute("SELECT row FROM downloads WHERE image = ?", (image,)).fetchone()
        return Download(**json.loads(row))

    def close(self) -> None:
        self._database.close()


def _training_values(sample: Sample, photo_key: str | None) -> tuple[object, ...]:
    """Return all that training reads of a sample. A run is stale only when that changes."""
    features = (sample.text_key, photo_key, sample.position, bool(sample.headline))
    return sample.sample_id, sample.split, sample.caption, sample.template, features


class _Joiner:
    """Looks up a record's labels and the keys of its features."""

    def __init__(self, workspace: Workspace, build: str, ingested: Path, stores: dict[str, str]) -> None:
        self._build = build
        self._items = {kind: workspace.data.store(kind, name) for kind, name in stores.items()}
        self._limits = TokenLimits(ingested, workspace.settings, self._items[ARTICLE_LENGTHS])

    def sample(self, record: Record, photo: Download | None) -> Sample:
        template = None
        if record.caption:
            template = CaptionLabels.unpack(self._items[CAPTION_LABELS][digest(record.caption)]).template
        photo = photo or Download(image="", status="")  # This leaves the photo's columns empty.
        return Sample(
            **{name: getattr(record, name) for name in _RECORD_FIELDS},
            **template_columns(template),
            build=self._build,
            article_tokens=self._limits.length(record.article_key),
            text_key=self._limits.text_key(record.article_key),
            photo_key=photo.photo_key,
            download_key=photo.download_key,
            photo_taken=photo.taken,
            photo_place=photo.place,
            photo_people=photo.people,
        )

    def entities(self, record: Record) -> Iterator[Entity]:
        mentions = ArticleLabels.unpack(self._items[ARTICLE_LABELS][record.article_key]).mentions
        known = [None] * len(mentions)  # Without entity vectors, there is no knowledge base to be in.
        if ENTITY_FEATURES in self._items:
            known = EntityFeatures.unpack(self._items[ENTITY_FEATURES][record.article_key]).in_kb.tolist()
        for mention, in_kb, full_name in zip(mentions, known, full_names(mentions), strict=True):
            yield Entity(
                article_id=record.article_id,
                article_key=record.article_key,
                component=mention.component,
                in_kb=in_kb,
                full_name=full_name,
                **mention._asdict(),
            )


def _records(ingested: Path, division: DivisionSettings) -> Iterator[Record]:
    new_splits = divided(ingested, division)
    with progress("Joining", RECORDS.count(ingested), "photos") as advance:
        for record in RECORDS.read(ingested):
            advance(1)
            if new_splits is None:
                yield record
            elif record.sample_id in new_splits:
                yield dataclasses.replace(record, split=new_splits[record.sample_id])


def build_features(workspace: Workspace, build: str, earlier: Mapping[str, Output]) -> WorkSummary[Build]:
    """Write the build's tables. `earlier` has the output of each stage that it joins, by the task's name."""
    folder = workspace.folder
    ingested = earlier[INGEST].folder
    stores = {kind: name for output in earlier.values() for kind, name in output.stores.items()}
    joiner = _Joiner(workspace, build, ingested, stores)
    DOWNLOADS.write(folder, (row for output in earlier.values() for row in DOWNLOADS.read(output.folder)))
    NOTICES.write(folder, (row for output in earlier.values() for row in NOTICES.read(output.folder)))

    training = SetDigest()  # A run depends on this digest, or on the next if it does not read photos.
    training_without_photos = SetDigest()
    splits = Counter[str]()
    article_tokens: dict[tuple[str, str], int] = {}  # The key is an article's id and the key of its text.
    extra_columns: set[str] = set()
    with (
        closing(_DownloadIndex(DOWNLOADS.read(folder))) as downloads,
        SAMPLES.writer(folder) as samples,
        REJECTS.writer(folder) as rejects,
        ENTITIES.writer(folder) as entities,
    ):
        for reject in REJECTS.read(ingested):
            rejects.add(reject)
        for record in _records(ingested, workspace.settings.division):
            photo = downloads[record.image] if record.image else None
            if photo and not photo.photo_key:
                reject = Reject(
                    sample_id=record.sample_id, stage="DownloadImages", reason=photo.status, detail=photo.detail
                )
                rejects.add(reject)
                continue
            sample = joiner.sample(record, photo)
            samples.add(sample)
            if sample.caption and sample.split != "test":
                training.add(*_training_values(sample, sample.photo_key))
                training_without_photos.add(*_training_values(sample, None))
            splits[sample.split] += 1
            extra_columns.update(json.loads(sample.extra or "{}"))
            if (record.article_id, record.article_key) not in article_tokens:
                article_tokens[record.article_id, record.article_key] = sample.article_tokens
                for entity in joiner.entities(record):
                    entities.add(entity)
    reasons = dict(Counter(reason for (reason,) in REJECTS.values(folder, "reason")))
    if not samples.count:
        raise JoganicError(f"No record is usable: {reasons}.")

    statistics = [Statistic(topic="summary", name="samples", value=samples.count)]
    statistics += [row for output in earlier.values() for row in STATISTICS.read(output.folder)]
    STATISTICS.write(folder, [*statistics, *length_statistics(list(article_tokens.values()), "tokens")])
    encoders = {}
    for name in sorted({"text", *workspace.settings.feature_names}):
        details = earlier[FEATURES[name].task].details
        if isinstance(details, Encoded):
            encoders[name] = details.encoder
    return WorkSummary(
        digests={
            "training": training.hex(),
            "training without photos": training_without_photos.hex(),
            "samples": samples.digest,
        },
        computed=samples.count,
        rejected=rejects.count,
        stores=stores,
        cache_versions={
            kind: version for output in earlier.values() for kind, version in output.cache_versions.items()
        },
        figures={
            "source": earlier[INGEST].recipe.inputs["source"],
            "extra_columns": sorted(extra_columns)[:_MAX_EXTRA_COLUMNS],
        },
        details=Build(build, len(article_tokens), dict(splits), reasons, encoders, ingested.name),
    )


def coverage(build: Output) -> str:
    """Return how much of the build's entities the knowledge base has, as in "6.0% of names in the knowledge base"."""
    rows = [row for row in STATISTICS.read(build.folder) if row.name.endswith("knowledge base")]
    return ", ".join(f"{row.value:.1f}% of {row.name.removeprefix('% ')}" for row in rows) or "none"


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
