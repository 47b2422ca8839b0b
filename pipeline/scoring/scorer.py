"""Scores captions against their references: each caption alone, and each run with its intervals."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from more_itertools import chunked

from pipeline.labels import CaptionLabeller, spacy_version
from pipeline.metric_protocol import PROTOCOL
from pipeline.runtime.progress import progress
from pipeline.runtime.workspace import Workspace
from pipeline.scoring.bootstrap import Tally, combined, estimate
from pipeline.scoring.meteor import MeteorProcess, meteor_process
from pipeline.scoring.metrics import METRICS, Corpus
from pipeline.settings.drafting import ScoringSettings
from warehouse.items.labels import CaptionLabels
from warehouse.stages.manifest import Derived, WorkSummary
from warehouse.tables.schemas import CAPTIONS, SCORES, Caption, Score


class Scorer:
    """Scores one set of captions after another, with one Java process and one pass of spaCy over each text."""

    def __init__(self, resamples: int, spacy_model: str, meteor: MeteorProcess | None) -> None:
        self._resamples = resamples
        self._spacy_version = spacy_version(spacy_model)
        self._labeller = CaptionLabeller(spacy_model)
        self._meteor = meteor
        self._packed_labels: dict[str, bytes] = {}

    def score(
        self, rows: Sequence[Caption], seen_articles: Collection[str] = (), *, traced: bool = True
    ) -> tuple[list[Caption], list[Score]]:
        """Return the rows of one run, split and guidance with their score columns filled, and the run's scores.

        `traced` is False for captions that were never checked against their articles, which get no score for that.
        """
        scorable = [row for row in rows if row.reference is not None]
        if not scorable:
            return list(rows), []
        drafts = scorable if traced else ()
        corpus = replace(Corpus.of_rows(scorable), label=self._label, meteor=self._meteor, drafts=drafts)
        tallies = [METRICS.load(name)(corpus) for name in METRICS.points]
        tally = combined(*filter(None, tallies))
        first = scorable[0]
        seen_in_training = sum(row.article_id in seen_articles for row in scorable)
        with_facts = sum(row.supplied is not None for row in scorable)
        scores = []
        for metric, estimated in estimate([tally], [row.article_id for row in scorable], self._resamples).items():
            low, high = estimated.interval
            score = Score(
                run=first.run,
                build=first.build,
                split=first.split,
                guidance=first.guidance,
                metric=metric,
                value=estimated.value,
                low=low,
                high=high,
                samples=len(scorable),
                seen_in_training=seen_in_training,
                with_facts=with_facts,
                protocol=PROTOCOL,
                spacy_model=self._spacy_version,
            )
            scores.append(score)
        return _with_score_columns(rows, tally), scores

    def _label(self, texts: Sequence[str]) -> list[CaptionLabels]:
        new_texts = [text for text in dict.fromkeys(texts) if text not in self._packed_labels]
        for chunk in chunked(new_texts, self._labeller.chunk_size):
            self._packed_labels.update(zip(chunk, self._labeller(chunk), strict=True))
        return [CaptionLabels.unpack(self._packed_labels[text]) for text in texts]


def _with_score_columns(rows: Sequence[Caption], tally: Tally) -> list[Caption]:
    """Fill in the rows that have a reference. A plug-in's metric has no column, so its values are passed over."""
    names = [column.name for column in CAPTIONS.columns if column.name in tally.columns]
    scorable_positions = [position for position, row in enumerate(rows) if row.reference is not None]
    filled = list(rows)
    for number, position in enumerate(scorable_positions):
        filled[position] = replace(rows[position], **{name: tally.columns[name][number] for name in names})
    return filled


@contextmanager
def open_scorer(settings: ScoringSettings, spacy_model: str) -> Iterator[Scorer]:
    with meteor_process(settings.meteor) as meteor:
        yield Scorer(settings.resamples, spacy_model, meteor)


def score_captions(workspace: Workspace, source: Path, seen_articles: Collection[str] = ()) -> WorkSummary[Derived]:
    """Write each part of `source`'s captions with its score columns filled, and a part of `scores` for it.

    A part holds one run, build, split and guidance. `seen_articles` are the ids of those that the run was trained on.
    """
    scored = 0
    with (
        open_scorer(workspace.settings.scoring, workspace.settings.labels.spacy_model) as scorer,
        progress("Scoring", CAPTIONS.count(source), "captions") as advance,
    ):
        for part in CAPTIONS.parts(source):
            rows, scores = scorer.score(list(CAPTIONS.read_part(part)), set(seen_articles))
            CAPTIONS.write(workspace.folder, rows, part.stem)
            SCORES.write(workspace.folder, scores, part.stem)
            scored += sum(row.reference is not None for row in rows)
            advance(len(rows))
    return WorkSummary(details=Derived(), computed=scored)
