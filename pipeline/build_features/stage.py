"""A build's tables: each record becomes a sample or a reject."""

import dataclasses
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TypeVar

from pipeline.encode_articles.token_limits import ReadingPlan
from pipeline.label_components.statistics import length_statistics
from pipeline.support.runtime.progress import progress
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, CaptionLabels
from warehouse.layout import ARTICLE_LABELS, CAPTION_LABELS, ENTITY_FEATURES, DataDir
from warehouse.scratch import RowIndex
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import DOWNLOADS, NOTICES, RECORDS, REJECTS, Record, Reject
from warehouse.tables.schemas import ENTITIES, SAMPLES, STATISTICS, Entity, Sample, Statistic, template_columns
from warehouse.tables.table import Table

Row = TypeVar("Row")
_RECORD_FIELDS = [field.name for field in dataclasses.fields(Record)]


def assemble(
    build: str, data: DataDir, stores: dict[str, str], earlier: list[Path], plan: ReadingPlan, folder: Path
) -> WorkSummary:
    """Write the build's tables into `folder`, from those in the folders of the `earlier` stages."""

    def gathered(table: Table[Row]) -> Iterator[Row]:
        return chain.from_iterable(table.read(source) for source in earlier)

    captions, articles, entities = (
        data.blobs(kind, stores[kind]) for kind in (CAPTION_LABELS, ARTICLE_LABELS, ENTITY_FEATURES)
    )
    lengths: dict[tuple[str, str], int] = {}
    splits, reasons, training = Counter[str](), Counter[str](), SetDigest()

    def mentions(record: Record) -> Iterator[Entity]:
        labels, known = ArticleLabels.unpack(articles[record.article_key]), entities[record.article_key]
        for mention, in_kb in zip(labels.mentions, EntityFeatures.unpack(known).in_kb.tolist(), strict=True):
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
        progress("Joining", sum(RECORDS.count(source) for source in earlier), "photos") as advance,
    ):
        for reject in gathered(REJECTS):
            rejects.add(reject)
            reasons[reject.reason] += 1
        for record in gathered(RECORDS):
            advance(1)
            photo = downloads[record.image] if record.image else None
            if photo and not photo.photo_key:
                rejects.add(
                    Reject(sample_id=record.sample_id, stage="DownloadImages", reason=photo.status, detail=photo.detail)
                )
                reasons[photo.status] += 1
                continue
            text_key, article = plan.text_key(record.article_key), (record.article_id, record.article_key)
            if article not in lengths:
                lengths[article] = plan.length(record.article_key)
                for entity in mentions(record):
                    entity_rows.add(entity)
            template = CaptionLabels.unpack(captions[digest(record.caption)]).template if record.caption else None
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
            )
            samples.add(sample)
            splits[record.split] += 1
            if record.caption and record.split != "test":
                features = (text_key, sample.photo_key, record.position, bool(record.headline))
                training.add(record.sample_id, record.split, record.caption, template, features)
    if not samples.count:
        raise JoganicError(f"No record is usable: {dict(reasons)}.")

    DOWNLOADS.write(folder, gathered(DOWNLOADS))
    NOTICES.write(folder, gathered(NOTICES))
    photos = Statistic(topic="summary", name="samples", value=samples.count)
    STATISTICS.write(folder, chain([photos], gathered(STATISTICS), length_statistics(list(lengths.values()), "tokens")))
    return WorkSummary(
        digests={"training": training.hex(), "samples": samples.digest},
        computed=samples.count,
        rejected=rejects.count,
        stores=stores,
        details={"build": build, "articles": len(lengths), "splits": dict(splits), "reasons": dict(reasons)},
    )
