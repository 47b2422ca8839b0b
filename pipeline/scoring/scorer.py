"""Scoring captions against their references: each caption, and each run with its intervals.

Scoring every part of a stage's captions.
"""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from more_itertools import chunked

from pipeline.labels import CaptionLabeller, spacy_version
from pipeline.metric_protocol import PROTOCOL
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.bootstrap import estimate
from pipeline.scoring.metrics import METRICS, meteor
from pipeline.scoring.metrics.base import Corpus, Tally
from pipeline.settings.drafting import ScoringSettings
from warehouse.items.labels import CaptionLabels
from warehouse.stages.manifest import Derived, WorkSummary
from warehouse.tables.schemas import CAPTIONS, SCORES, Caption, Score


class Scorer:
    """Scores one set of captions after another, with one Java process and one pass of spaCy over each text."""

    def __init__(self, resamples: int, spacy_model: str, process: meteor.MeteorProcess | None) -> None:
        self._resamples = resamples
        self._spacy_version = spacy_version(spacy_model)
        self._labeller = CaptionLabeller(spacy_model)
        self._meteor = process
        self._labels: dict[str, bytes] = {}

    def score(
        self, rows: Sequence[Caption], seen_articles: Collection[str] = (), *, drafted_here: bool = True
    ) -> tuple[list[Caption], list[Score]]:
        """The rows of one run, split and guidance with their score columns filled, and their scores together."""
        scorable = [row for row in rows if row.reference is not None]
        if not scorable:
            return list(rows), []
        corpus = Corpus(
            captions=[row.caption for row in scorable],
            references=[row.reference or "" for row in scorable],
            label=self._label,
            meteor=self._meteor,
            drafts=scorable if drafted_here else (),
        )
        tallies = [tally for name in METRICS.points if (tally := METRICS.load(name)(corpus)) is not None]
        articles, seen = [row.article_id for row in scorable], set(seen_articles)
        seen_in_training = sum(article in seen for article in articles)
        with_facts = sum(row.supplied is not None for row in scorable)
        scores = [
            Score(
                run=scorable[0].run,
                build=scorable[0].build,
                split=scorable[0].split,
                guidance=scorable[0].guidance,
                metric=metric,
                value=score.value,
                low=score.interval[0],
                high=score.interval[1],
                samples=len(scorable),
                seen_in_training=seen_in_training,
                with_facts=with_facts,
                protocol=PROTOCOL,
                spacy_model=self._spacy_version,
            )
            for metric, score in estimate(tallies, articles, self._resamples).items()
        ]
        filled = _columns_by_caption(tallies)
        return [row if row.reference is None else dataclasses.replace(row, **next(filled)) for row in rows], scores

    def _label(self, texts: Sequence[str]) -> list[CaptionLabels]:
        new = [text for text in dict.fromkeys(texts) if text not in self._labels]
        for chunk in chunked(new, self._labeller.chunk_size):
            self._labels.update(zip(chunk, self._labeller(chunk), strict=True))
        return [CaptionLabels.unpack(self._labels[text]) for text in texts]


def _columns_by_caption(tallies: Sequence[Tally]) -> Iterator[dict[str, Any]]:
    known = {column.name for column in CAPTIONS.columns}  # a plug-in's score has none
    columns = {name: values for tally in tallies for name, values in tally.columns.items() if name in known}
    return (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))


@contextmanager
def open_scorer(settings: ScoringSettings, spacy_model: str) -> Iterator[Scorer]:
    with meteor.meteor_process(settings.meteor) as process:
        yield Scorer(settings.resamples, spacy_model, process)


def score_captions(workspace: Workspace, source: Path, seen_articles: Collection[str] = ()) -> WorkSummary[Derived]:
    """Write each part of `source`'s captions with its score columns filled, and a part of `scores` for it.

    A part holds one run, build, split and guidance. `seen_articles` are those that the run was trained on.
    """
    scored = 0
    with (
        open_scorer(workspace.settings.scoring, workspace.settings.labels.spacy_model) as scorer,
        progress("Scoring", CAPTIONS.count(source), "captions") as advance,
    ):
        for part in CAPTIONS.parts(source):
            rows, scores = scorer.score(list(CAPTIONS.read_part(part)), seen_articles)
            CAPTIONS.write(workspace.folder, rows, part.stem)
            SCORES.write(workspace.folder, scores, part.stem)
            scored += sum(row.reference is not None for row in rows)
            advance(len(rows))
    return WorkSummary(details=Derived(), computed=scored)
