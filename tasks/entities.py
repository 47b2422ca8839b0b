"""TrainWikipedia2Vec and TrainEntityPredictor."""

import dataclasses
from pathlib import Path

from pipeline.estimates import disk
from pipeline.settings.fields import Group
from pipeline.support.workspace import Workspace
from pipeline.train_wikipedia2vec.input_files import EXCERPT, check_dump, check_vectors, knowledge_file
from tasks.engine.stage import Stage
from tasks.labels import LabelComponents, labelled_articles
from warehouse.hashing import digest_file, stamp
from warehouse.stages.manifest import Output, Recipe, WorkSummary


class TrainWikipedia2Vec(Stage):
    """Learn word and entity vectors from a Wikipedia dump, or import published ones."""

    unit = "vectors"
    resumable = True

    def check(self) -> None:
        settings = self.settings.wikipedia
        (check_vectors if settings.entity_vectors else check_dump)(knowledge_file(settings))

    def groups(self) -> tuple[Group, ...]:
        return () if self.settings.wikipedia.entity_vectors else (self.settings.wikipedia,)

    def inputs(self) -> dict[str, str]:
        settings = self.settings.wikipedia
        path = knowledge_file(settings)
        if settings.entity_vectors:
            return {"vectors": f"{path.name} {stamp(path)}"}
        # The excerpt goes by content, since making another environment gives its file a new stamp.
        return {"dump": digest_file(path) if settings.wikipedia == EXCERPT else f"{path.name} {stamp(path)}"}

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_knowledge(knowledge_file(self.settings.wikipedia), self.settings)

    def work(self, work: Workspace) -> WorkSummary:
        from pipeline.train_wikipedia2vec.stage import train_wikipedia2vec

        return train_wikipedia2vec(self.settings.wikipedia, work.folder)


class TrainEntityPredictor(Stage):
    """Learn to predict a text's entities: from the dump's links, or with imported vectors from training articles."""

    unit = "paragraphs"

    def requires(self) -> list[Stage]:
        articles = (LabelComponents,) if self.settings.wikipedia.entity_vectors else ()
        return [self.clone(stage) for stage in (TrainWikipedia2Vec, *articles)]

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.predictor,)

    def inputs(self) -> dict[str, str]:
        # The articles are left out, or each added one would redo every article's features. The limit is not, so that
        # a trial on a few articles does not fix the layer for the whole archive.
        limit = self.settings.source.limit if self.settings.wikipedia.entity_vectors else 0
        return self.of(TrainWikipedia2Vec).digests | ({"limit": str(limit)} if limit else {})

    def substitute(self, recipe: Recipe) -> Output | None:
        """A trial may use the whole archive's layer."""
        return self.data.slot(dataclasses.replace(recipe, inputs=self.of(TrainWikipedia2Vec).digests)).read()

    def work(self, work: Workspace) -> WorkSummary:
        from pipeline.train_entity_predictor.stage import train_entity_predictor

        articles = labelled_articles(self) if self.settings.wikipedia.entity_vectors else None
        return train_entity_predictor(work, self.of(TrainWikipedia2Vec).folder, articles)
