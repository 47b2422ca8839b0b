"""Learning who is in a photo, from whom the training captions name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pipeline.drafting.trace import contains
from pipeline.subjects.people import named_in
from pipeline.subjects.ranker import NOBODY, STRANGER, Answered, Ranker
from pipeline.training.examples import Example
from pipeline.writers.cache import FeatureCache, story_and_shots
from pipeline.writers.photo_position import Focus
from warehouse.hashing import digest
from warehouse.items.labels import CaptionLabels
from warehouse.items.store import ItemStore
from warehouse.layout import CAPTION_LABELS, DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.records import article_texts

MAX_RANKER_ARTICLES = 5_000  # it has about a hundred weights


@dataclass(frozen=True)
class Archive:
    """What a build holds of its examples, besides their features."""

    data: DataDir
    build: Output[Build]
    ingested: Path
    cache: FeatureCache

    @cached_property
    def _captions(self) -> ItemStore[bytes]:
        return self.data.store(CAPTION_LABELS, self.build.stores[CAPTION_LABELS])

    def labels(self, row: Example) -> CaptionLabels:
        return CaptionLabels.unpack(self._captions[digest(row.caption)])

    def by_article(self, rows: Iterable[Example]) -> Iterator[tuple[str, list[Example]]]:
        """Each article's text, with its examples."""
        grouped: dict[str, list[Example]] = {}
        for row in rows:
            grouped.setdefault(row.keys.article_key, []).append(row)
        return ((text, grouped[key]) for key, text in article_texts(self.ingested) if key in grouped)

    def answered(self, rows: Iterable[Example]) -> Iterator[tuple[list[Example], Answered]]:
        for text, own in self.by_article(rows):
            story, shots = story_and_shots(text, (self.cache[row.keys] for row in own))
            answers = []
            for row in own:
                mentions = self.labels(row).mentions
                stranger = any(each.label == "PERSON" and not contains(text, each.text) for each in mentions)
                answers.append(
                    list(named_in(row.caption, mentions, story.people)) or [STRANGER if stranger else NOBODY]
                )
            yield own, Answered(story, shots, answers)

    def fit_ranker(self, rows: Sequence[Example]) -> Ranker:
        wanted = set(sorted({row.keys.article_key for row in rows})[:MAX_RANKER_ARTICLES])
        found = {
            own[0].keys.article_key: each
            for own, each in self.answered(r for r in rows if r.keys.article_key in wanted)
        }
        return Ranker.fit([found[key] for key in sorted(found)], self.cache.scenes())

    def focused(self, rows: Sequence[Example], ranker: Ranker) -> list[Example]:
        """The examples, each told whom its caption names first. The decoder then need not guess that too."""
        focus = {}
        for own, (story, shots, answers) in self.answered(rows):
            for row, ranking, answer in zip(own, ranker.rank(story, shots), answers, strict=True):
                focus[row.sample_id] = Focus.on(answer[0], ranking)
        return [row._replace(focus=focus[row.sample_id]) for row in rows]
