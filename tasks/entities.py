"""TrainWikipedia2Vec and TrainEntityPredictor."""

import dataclasses
from pathlib import Path
from typing import Any

from pipeline.estimates import disk
from pipeline.support.workspace import Workspace
from pipeline.train_wikipedia2vec.input_files import EXCERPT, check_dump, check_vectors, knowledge_file
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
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

    def own_settings(self) -> dict[str, Any]:
        return {} if self.settings.wikipedia.entity_vectors else self.settings.wikipedia.fingerprinted()

    def inputs(self) -> dict[str, str]:
        settings = self.settings.wikipedia
        path = knowledge_file(settings)
        if settings.entity_vectors:
            return {"vectors": f"{path.name} {stamp(path)}"}
        # The excerpt goes by content, since making another environment gives its file a new stamp.
        return {"dump": digest_file(path) if settings.wikipedia == EXCERPT else f"{path.name} {stamp(path)}"}

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_knowledge(knowledge_file(self.settings.wikipedia), self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.train_wikipedia2vec.stage import train_wikipedia2vec

        return train_wikipedia2vec(self.settings.wikipedia, workspace.folder)


class TrainEntityPredictor(Stage):
    """Learn to predict a text's entities: from the dump's links, or with imported vectors from training articles."""

    unit = "paragraphs"
    groups = ("predictor",)

    def requires(self) -> list[Stage]:
        articles = (LabelComponents,) if self._learns_from_articles else ()
        return [self.clone(stage) for stage in (TrainWikipedia2Vec, *articles)]

    def inputs(self) -> dict[str, str]:
        # The articles are left out, or each added one would redo every article's features. Their order of magnitude
        # is not, or a first try on a few would fix the layer for the whole archive.
        size = (
            {"digits in the number of records": str(len(str(self.of(Ingest).computed)))}
            if self._learns_from_articles
            else {}
        )
        return self.of(TrainWikipedia2Vec).digests | size

    @property
    def _learns_from_articles(self) -> bool:
        return bool(self.settings.wikipedia.entity_vectors)

    def substitute(self, recipe: Recipe) -> Output | None:
        """The first release kept one layer for any number of articles."""
        return self.data.slot(dataclasses.replace(recipe, inputs=self.of(TrainWikipedia2Vec).digests)).read()

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.train_entity_predictor.stage import train_entity_predictor

        articles = labelled_articles(self) if self._learns_from_articles else None
        return train_entity_predictor(workspace, self.of(TrainWikipedia2Vec).folder, articles)
