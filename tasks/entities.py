"""The tasks TrainWikipedia2Vec and TrainEntityPredictor."""

from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline import disk_estimates as disk
from pipeline.entities.input_files import EXCERPT, check_dump, check_vectors, knowledge_file
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from tasks.labels import LabelComponents, labelled_articles
from warehouse.hashing import digest_file
from warehouse.stages.manifest import Output, WorkSummary


class TrainWikipedia2Vec(Stage):
    """Learn word and entity vectors from a Wikipedia dump, or import published ones."""

    unit = "vectors"
    resumable = True

    @cached_property
    def _from_deleted_file(self) -> Output | None:
        """The output that was made from the dump or file of vectors, if that file has been deleted since."""
        given = self.settings.wikipedia.entity_vectors or self.settings.wikipedia.wikipedia
        path = Path(given).expanduser()
        if given in ("", EXCERPT) or path.exists() or self.not_before:
            return None
        for output in self.data.outputs(self.task_family):
            if output.figures["file"] == path.name and output.recipe.settings == self.own_settings():
                return output
        return None

    def check(self) -> None:
        settings = self.settings.wikipedia
        if not self._from_deleted_file:
            check_file = check_vectors if settings.entity_vectors else check_dump
            check_file(knowledge_file(settings))

    def own_settings(self) -> dict[str, Any]:
        return {} if self.settings.wikipedia.entity_vectors else self.settings.wikipedia.fingerprinted()

    def watched(self) -> list[Path]:
        return [] if self._from_deleted_file else [knowledge_file(self.settings.wikipedia)]

    def inputs(self) -> dict[str, str]:
        if self._from_deleted_file:
            return self._from_deleted_file.recipe.inputs
        settings = self.settings.wikipedia
        if settings.entity_vectors:
            return {"vectors": self.file_digests.of(self.watched())}
        if settings.wikipedia == EXCERPT:
            return {"dump": digest_file(knowledge_file(settings))}
        return {"dump": self.file_digests.of(self.watched())}

    def estimated_bytes(self, ingested: Path) -> int:
        return sum(disk.for_knowledge(path, self.settings) for path in self.watched())

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.entities.vectors import train_wikipedia2vec

        return train_wikipedia2vec(self.settings.wikipedia, workspace.folder)


class TrainEntityPredictor(Stage):
    """Learn to predict a text's entities: from the dump's links, or with imported vectors from training articles."""

    unit = "paragraphs"
    groups = ("predictor",)

    @property
    def _learns_from_articles(self) -> bool:
        return bool(self.settings.wikipedia.entity_vectors)

    def requires(self) -> list[Stage]:
        if self._learns_from_articles:
            return [self.clone(TrainWikipedia2Vec), self.clone(LabelComponents)]
        return [self.clone(TrainWikipedia2Vec)]

    def inputs(self) -> dict[str, str]:
        inputs = dict(self.of(TrainWikipedia2Vec).digests)
        if self._learns_from_articles:
            # If the articles counted, each new one would redo every article's features. Only their order of magnitude
            # does, so that a first try on a few does not fix the predictor for the whole archive.
            inputs["digits in the number of records"] = str(len(str(self.of(Ingest).computed)))
        return inputs

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.entities.predictor import train_entity_predictor

        articles = labelled_articles(self) if self._learns_from_articles else None
        return train_entity_predictor(workspace, self.of(TrainWikipedia2Vec).folder, articles)
