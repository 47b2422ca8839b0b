"""Which samples get a draft, and how drafts become a run's tables."""

import datetime
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.drafting.baselines import BASELINES
from pipeline.drafting.draft import Brief, Draft
from pipeline.drafting.facts import Facts
from pipeline.labelling import label_captions
from pipeline.position import Place
from pipeline.progress import progress
from pipeline.settings.captioning import AUTO, ORACLE, SelectionSettings, template_of
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest
from warehouse.labels import ArticleLabels, Template
from warehouse.layout import ARTICLE_LABELS, DataDir
from warehouse.parquet import TableWriter
from warehouse.publishing import drafts_part, part_name
from warehouse.records import ARTICLES
from warehouse.runs import TRAINING_ARTICLES, RunFolder
from warehouse.schemas import CAPTIONS, RUNS, SAMPLES, TRACES, Caption, Run, Sample, Trace, alpha_columns
from warehouse.stages import Output


class Assignment(NamedTuple):
    sample: Sample
    guidance: str
    brief: Brief


@dataclass(frozen=True)
class Workload:
    """The samples of a build that are to be captioned."""

    data: DataDir
    build: Output
    ingested: Path
    selection: SelectionSettings
    use_metadata: bool = False

    def assignments(self, guidances: Sequence[str]) -> Iterator[Assignment]:
        wanted: dict[str, list[Sample]] = {}
        for sample in SAMPLES.read(self.build.folder):
            if sample.caption is None or sample.split in self.selection.split_names:
                wanted.setdefault(sample.article_key, []).append(sample)
        if not wanted:
            raise JoganicError(
                f"There is nothing to caption: every sample has a caption, and none has the split "
                f"{self.selection.splits}. The build has {self.build.details['splits']}; choose with --splits."
            )
        labels = self.data.blobs(ARTICLE_LABELS, self.build.stores[ARTICLE_LABELS])
        for article in ARTICLES.read(self.ingested):
            for sample in wanted.get(article.article_key, ()):
                found = ArticleLabels.unpack(labels[article.article_key])
                for guidance in guidances:
                    if guidance != ORACLE or sample.template is not None:
                        yield Assignment(sample, guidance, self._brief(sample, guidance, article.text, found))

    def seen_by(self, run: RunFolder) -> set[str]:
        """Ids of this build's articles whose text `run` was trained on."""
        trained = {row.article_key for row in TRAINING_ARTICLES.read(run.path)}
        return {sample.article_id for sample in SAMPLES.read(self.build.folder) if sample.article_key in trained}

    def _brief(self, sample: Sample, guidance: str, text: str, labels: ArticleLabels) -> Brief:
        template: Template | None = None
        if guidance != AUTO:
            template = sample.template if guidance == ORACLE else template_of(guidance)
        metadata = (sample.photo_taken, sample.photo_place) if self.use_metadata else (None, None)
        facts = Facts.gather(Facts(sample.given_who, sample.given_when, sample.given_where), *metadata, template)
        return Brief(text, labels, Place(sample.position, bool(sample.headline)), template, facts)


def write_drafts(folder: Path, run: str, drafted: Iterable[tuple[Assignment, Draft]]) -> str:
    """Write a part of `captions` and of `traces` for each split and guidance. Return the captions' digest."""
    writers: dict[str, tuple[TableWriter[Caption], TableWriter[Trace]]] = {}
    written = SetDigest()
    with ExitStack() as stack:
        for (sample, guidance, brief), draft in drafted:
            part = drafts_part(run, sample.build, sample.split, guidance, captioned=sample.caption is not None)
            if part not in writers:
                writers[part] = (
                    stack.enter_context(CAPTIONS.writer(folder, part)),
                    stack.enter_context(TRACES.writer(folder, part)),
                )
            keys: dict[str, Any] = {
                "run": run,
                "build": sample.build,
                "sample_id": sample.sample_id,
                "split": sample.split,
            }
            row = Caption(
                **keys,
                **alpha_columns(draft.alpha),
                article_id=sample.article_id,
                guidance=guidance,
                caption=draft.caption,
                unchosen=draft.unchosen,
                reference=sample.caption,
                template="+".join(draft.components) or "none",
                unmet="; ".join(f"{name}: {why}" for name, why in draft.unmet.items()) or None,
                supplied="+".join(brief.facts.supplied()) or None,
                untraced=len(draft.untraced),
                confidence=draft.confidence,
            )
            writers[part][0].add(row)
            written.add(repr(row))
            for traced in draft.traces:
                writers[part][1].add(Trace(**keys, guidance=guidance, **traced._asdict()))
    return written.hex()


def write_baselines(folder: Path, workload: Workload, spacy_model: str) -> None:
    def assignments() -> Iterator[Assignment]:
        return (each._replace(brief=replace(each.brief, facts=Facts())) for each in workload.assignments([AUTO]))

    def drafted(write: Callable[[Brief], str]) -> Iterator[tuple[Assignment, Draft]]:
        captions = (write(assignment.brief) for assignment in assignments())
        for assignment, labels in zip(assignments(), label_captions(captions, spacy_model), strict=True):
            advance(1)
            yield assignment, assignment.brief.check(write(assignment.brief), labels)

    with progress("Baselines", None, "captions") as advance:
        for name, write in BASELINES.items():
            write_drafts(folder, name, drafted(write))
            now, versions = datetime.datetime.now(datetime.UTC), json.dumps({"spacy_model": spacy_model})
            row = Run(run=name, build=None, preset="baseline", created=now, settings="{}", versions=versions)
            RUNS.write(folder, [row], part_name(name))
