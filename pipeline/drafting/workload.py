"""Says which of a build's samples get a draft, and writes their drafts as a run's tables."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.drafting.checks import basic_draft
from pipeline.drafting.draft import Draft, PhotoDrafts, Witnesses
from pipeline.labels import label_captions
from pipeline.settings import Settings
from pipeline.settings.templates import AUTO
from pipeline.subjects.people import Story
from pipeline.writers.brief import Brief
from pipeline.writers.cache import FeatureCache, SampleFeatures, SampleKeys
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.photos import People
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import CAPTIONS, SAMPLES, TRACES, Caption, Sample, Trace, alpha_columns
from warehouse.tables.table import TableWriter, drafts_part
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder

_EDITORS_DRAFTS = 4  # kept in the table: the first, and one for each of the three likeliest people


class DraftRow(NamedTuple):
    sample: Sample
    guidance: str
    draft: Draft  # the one that is scored
    for_editor: PhotoDrafts | None = None


@dataclass(frozen=True)
class Workload:
    """The samples of a build that are to be captioned."""

    data: DataDir
    build: Output[Build]
    ingested: Path
    settings: Settings

    def is_wanted(self, sample: Sample) -> bool:
        return sample.caption is None or sample.split in self.settings.selection.split_names

    def stories(self, is_wanted: Callable[[Sample], bool] | None = None) -> Iterator[tuple[Story, list[Sample]]]:
        """Yield each article that has a wanted sample, with all its samples in an order that ignores the source's."""
        is_wanted = is_wanted or self.is_wanted
        samples: dict[str, list[Sample]] = {
            sample.article_key: [] for sample in SAMPLES.read(self.build.folder) if is_wanted(sample)
        }
        if not samples:
            raise JoganicError(
                f"There is nothing to caption: every sample has a caption, and none has the split "
                f"{self.settings.selection.splits}. The build has {self.build.details.splits}; choose with --splits."
            )
        for sample in SAMPLES.read(self.build.folder):
            if sample.article_key in samples:
                samples[sample.article_key].append(sample)
        cache = FeatureCache(self.data, self.build.stores, ())
        for article in ARTICLES.read(self.ingested):
            if of_article := samples.get(article.article_key):
                of_article.sort(key=lambda sample: (sample.photo_key or "", sample.sample_id))
                first = of_article[0]
                date = datetime.date.fromisoformat(str(first.date)) if first.date else None
                labels = cache.labels(article.article_key)
                story = Story(article.text, labels, bool(first.headline), self.settings.labels.spacy_model, date)
                yield story, of_article

    def seen_by(self, run: RunFolder) -> set[str]:
        """Return the ids of this build's articles whose text the run was trained on."""
        trained = {row.article_key for row in TRAINING_ARTICLES.read(run.path)}
        return {sample.article_id for sample in SAMPLES.read(self.build.folder) if sample.article_key in trained}

    def given_captions(
        self, caption_of: Callable[[Sample, Brief], str], is_wanted: Callable[[Sample], bool] | None = None
    ) -> Iterator[DraftRow]:
        """Trace captions that no writer of ours has written, such as the headline, and leave them as they are."""
        is_wanted = is_wanted or self.is_wanted
        for story, samples in self.stories(is_wanted):
            wanted = list(filter(is_wanted, samples))
            briefs = [Brief(story, SampleFeatures({}, story.labels, SampleKeys.of(row).position)) for row in wanted]
            captions = list(map(caption_of, wanted, briefs))
            labelled = label_captions(captions, story.spacy_model)
            for sample, brief, caption, labels in zip(wanted, briefs, captions, labelled, strict=True):
                yield DraftRow(sample, AUTO, basic_draft(caption, labels, brief))


def witnesses_of(sample: Sample, *, use_metadata: bool) -> Witnesses:
    """Return a sample's witnesses, but no note, keyword or file name, which often hold the published caption."""
    given = Witnesses(who=sample.given_who, when=sample.given_when, where=sample.given_where)
    if not use_metadata:
        return given
    taken = str(sample.photo_taken) if sample.photo_taken else None
    return replace(given, tags=People.unpack(sample.photo_people), taken=taken, place=sample.photo_place)


def _caption_row(keys: dict[str, Any], row: DraftRow) -> Caption:
    draft = row.draft
    editor_drafts = None
    if row.for_editor:
        drafts = row.for_editor.drafts[:_EDITORS_DRAFTS]
        fields = [{"caption": one.caption, "checks": one.warnings, "confidence": one.confidence} for one in drafts]
        editor_drafts = json.dumps(fields, ensure_ascii=False)
    return Caption(
        **keys,
        **alpha_columns(draft.alpha),
        article_id=row.sample.article_id,
        caption=draft.caption,
        unchosen=draft.unchosen,
        reference=row.sample.caption,
        template="+".join(draft.components) or "none",
        unmet="; ".join(f"{component}: {why}" for component, why in draft.unmet.items()) or None,
        supplied="+".join(draft.supplied) or None,
        untraced=len(draft.untraced),
        unsupported=None if draft.unsupported is None else len(draft.unsupported),
        confidence=draft.confidence,
        checks="; ".join(draft.checks) or None,
        people=json.dumps(draft.people, ensure_ascii=False) if draft.people else None,
        alt_text=(row.for_editor and row.for_editor.alt_text) or None,
        editor_drafts=editor_drafts,
    )


def write_drafts(folder: Path, run: str, rows: Iterable[DraftRow]) -> str:
    """Write a part of `captions` and of `traces` for each split and guidance. Return the captions' digest."""
    captions: dict[str, TableWriter[Caption]] = {}
    traces: dict[str, TableWriter[Trace]] = {}
    with ExitStack() as stack:
        for row in rows:
            sample = row.sample
            part = drafts_part(run, sample.build, sample.split, row.guidance, captioned=sample.caption is not None)
            if part not in captions:
                captions[part] = stack.enter_context(CAPTIONS.writer(folder, part))
                traces[part] = stack.enter_context(TRACES.writer(folder, part))
            keys: dict[str, Any] = {"run": run, "build": sample.build, "sample_id": sample.sample_id}
            keys |= {"split": sample.split, "guidance": row.guidance}
            captions[part].add(_caption_row(keys, row))
            for traced in row.draft.traces:
                traces[part].add(Trace(**keys, **traced._asdict()))
    return digest({part: writer.digest for part, writer in captions.items()})
