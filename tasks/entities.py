"""TrainWikipedia2Vec and TrainEntityPredictor."""

import dataclasses
from functools import cached_property
from pathlib import Path
from typing import Any

from pipeline import disk_estimates as disk
from pipeline.entities.input_files import EXCERPT, check_dump, check_vectors, knowledge_file
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage
from tasks.ingest import Ingest
from tasks.labels import LabelComponents, labelled_articles
from warehouse.hashing import digest_file, stamp
from warehouse.stages.manifest import Output, Recipe, WorkSummary


class TrainWikipedia2Vec(Stage):
    """Learn word and entity vectors from a Wikipedia dump, or import published ones."""

    unit = "vectors"
    resumable = True

    @cached_property
    def _from_deleted_file(self) -> Output | None:
        """What was made of a dump or file of vectors that has been deleted since."""
        given = self.settings.wikipedia.entity_vectors or self.settings.wikipedia.wikipedia
        if given in ("", EXCERPT) or (path := Path(given).expanduser()).exists() or self.not_before:
            return None
        wanted = (path.name, self.own_settings())
        outputs = self.data.outputs(self.task_family)
        return next((each for each in outputs if (each.figures["file"], each.recipe.settings) == wanted), None)

    def check(self) -> None:
        settings = self.settings.wikipedia
        if not self._from_deleted_file:
            (check_vectors if settings.entity_vectors else check_dump)(knowledge_file(settings))

    def own_settings(self) -> dict[str, Any]:
        return {} if self.settings.wikipedia.entity_vectors else self.settings.wikipedia.fingerprinted()

    def watched(self) -> list[Path]:
        return [] if self._from_deleted_file else [knowledge_file(self.settings.wikipedia)]

    def inputs(self) -> dict[str, str]:
        if self._from_deleted_file:
            return self._from_deleted_file.recipe.inputs
        settings = self.settings.wikipedia
        if settings.entity_vectors:
            return {"vectors": self.files.of(self.watched())}
        return {
            "dump": digest_file(*self.watched()) if settings.wikipedia == EXCERPT else self.files.of(self.watched())
        }

    def substitute(self, recipe: Recipe) -> Output | None:
        """The first release knew the file by its stamp. A dump's size must do, as its training is unrepeatable."""
        (path,), (key,) = self.watched(), recipe.inputs
        start = f"{path.name} {stamp(path) if key == 'vectors' else f'{path.stat().st_size}:'}"
        outputs = (each for each in self.data.outputs(self.task_family) if each.recipe.settings == recipe.settings)
        return next((each for each in outputs if each.recipe.inputs.get(key, "").startswith(start)), None)

    def estimated_bytes(self, ingested: Path) -> int:
        return sum(disk.for_knowledge(path, self.settings) for path in self.watched())

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.entities.vectors import train_wikipedia2vec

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
        from pipeline.entities.predictor import train_entity_predictor

        articles = labelled_articles(self) if self._learns_from_articles else None
        return train_entity_predictor(workspace, self.of(TrainWikipedia2Vec).folder, articles)
