"""Which samples get a draft, and what is asked of each.

Drafts as a run's tables.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.drafting.dates import date_of
from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.facts import Facts
from pipeline.drafting.house_style import HouseStyle
from pipeline.drafting.tagged import with_people
from pipeline.drafting.together import Order, photos_together
from pipeline.settings.drafting import SelectionSettings
from pipeline.settings.templates import AUTO, ORACLE, template_of
from pipeline.writers.cache import SampleKeys
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.labels import ArticleLabels, Template
from warehouse.items.photos import People
from warehouse.layout import ARTICLE_LABELS, DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.parts import drafts_part
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import CAPTIONS, SAMPLES, TRACES, Caption, Sample, Trace, alpha_columns
from warehouse.tables.table import TableWriter
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder


class Assignment(NamedTuple):
    sample: Sample
    guidance: str
    request: DraftRequest
    together: tuple[SampleKeys, ...] = ()

    @property
    def order(self) -> Order:
        return Order(SampleKeys.of(self.sample)._replace(position=self.request.position), self.request, self.together)


@dataclass(frozen=True)
class Workload:
    """The samples of a build that are to be captioned."""

    data: DataDir
    build: Output[Build]
    ingested: Path
    selection: SelectionSettings
    use_metadata: bool = False
    ignore_position: bool = False
    finds_subject: bool = False
    style: HouseStyle = field(default_factory=HouseStyle)

    def assignments(self, guidances: Sequence[str]) -> Iterator[Assignment]:
        """Those of one article come together."""
        wanted: dict[str, list[Sample]] = {}
        for sample in SAMPLES.read(self.build.folder):
            if sample.caption is None or sample.split in self.selection.split_names:
                wanted.setdefault(sample.article_key, []).append(sample)
        if not wanted:
            raise JoganicError(
                f"There is nothing to caption: every sample has a caption, and none has the split "
                f"{self.selection.splits}. The build has {self.build.details.splits}; choose with --splits."
            )
        photos: dict[str, list[SampleKeys]] = {key: [] for key in wanted}
        for sample in SAMPLES.read(self.build.folder) if self.finds_subject else ():
            if sample.article_key in photos:
                photos[sample.article_key].append(self._keys(sample))
        labels = self.data.store(ARTICLE_LABELS, self.build.stores[ARTICLE_LABELS])
        for article in ARTICLES.read(self.ingested):
            together = photos_together(photos.get(article.article_key, ()))
            for sample in wanted.get(article.article_key, ()):
                found = ArticleLabels.unpack(labels[article.article_key])
                for guidance in guidances:
                    if guidance != ORACLE or sample.template is not None:
                        yield Assignment(
                            sample, guidance, self._request(sample, guidance, article.text, found), together
                        )

    def seen_by(self, run: RunFolder) -> set[str]:
        """Ids of this build's articles whose text `run` was trained on."""
        trained = {row.article_key for row in TRAINING_ARTICLES.read(run.path)}
        return {sample.article_id for sample in SAMPLES.read(self.build.folder) if sample.article_key in trained}

    def _keys(self, sample: Sample) -> SampleKeys:
        return SampleKeys.of(sample).unplaced() if self.ignore_position else SampleKeys.of(sample)

    def _request(self, sample: Sample, guidance: str, text: str, labels: ArticleLabels) -> DraftRequest:
        template: Template | None = None
        if guidance != AUTO:
            template = sample.template if guidance == ORACLE else template_of(guidance)
        metadata = (sample.photo_taken, sample.photo_place) if self.use_metadata else (None, None)
        facts = Facts.gather(
            Facts(sample.given_who, sample.given_when, sample.given_where), *metadata, template, self.style
        )
        date = date_of(metadata[0], sample.date) if self.finds_subject else None
        request = DraftRequest(text, labels, self._keys(sample).position, template, facts, date=date)
        return with_people(request, People.unpack(sample.photo_people) if self.use_metadata else None)


def write_drafts(folder: Path, run: str, drafted: Iterable[tuple[Assignment, Draft]]) -> str:
    """Write a part of `captions` and of `traces` for each split and guidance. Return the captions' digest."""
    writers: dict[str, tuple[TableWriter[Caption], TableWriter[Trace]]] = {}
    with ExitStack() as stack:
        for (sample, guidance, request, _), draft in drafted:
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
                supplied="+".join(request.facts.supplied()) or None,
                untraced=len(draft.untraced),
                confidence=draft.confidence,
                checks="; ".join(draft.checks) or None,
                people=json.dumps(draft.people, ensure_ascii=False) if draft.people else None,
            )
            writers[part][0].add(row)
            for traced in draft.traces:
                writers[part][1].add(Trace(**keys, guidance=guidance, **traced._asdict()))
    return digest({part: captions.digest for part, (captions, _) in writers.items()})
