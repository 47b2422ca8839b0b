"""A build's tables: each record becomes a sample or a reject."""

import dataclasses
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing
from itertools import chain
from typing import TypeVar

from pipeline.build_features.division import divided
from pipeline.encode_articles.token_limits import TokenLimits
from pipeline.features import FEATURES
from pipeline.label_components.statistics import length_statistics
from pipeline.support.runtime.progress import progress
from pipeline.support.workspace import Workspace
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.items.features import EntityFeatures
from warehouse.items.labels import ArticleLabels, CaptionLabels
from warehouse.layout import ARTICLE_LABELS, ARTICLE_LENGTHS, CAPTION_LABELS, ENTITY_FEATURES
from warehouse.scratch import RowIndex
from warehouse.stages.details import Build, Encoded
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.tables.records import DOWNLOADS, NOTICES, RECORDS, REJECTS, Record, Reject
from warehouse.tables.schemas import ENTITIES, SAMPLES, STATISTICS, Entity, Sample, Statistic, template_columns
from warehouse.tables.table import Table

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
