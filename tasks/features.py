"""A task for each cached feature, and BuildFeatures."""

import dataclasses
import logging
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pipeline import disk_estimates as disk
from pipeline.features.base import Feature
from pipeline.features.build import build_features, build_summary
from pipeline.features.collapse import OVERRIDE, check_loss
from pipeline.features.image import encode_images
from pipeline.features.passages import SCENES_KEY, encode_passages
from pipeline.features.registry import FEATURES
from pipeline.features.text import TokenLimits
from pipeline.runtime.workspace import Workspace
from pipeline.settings import WEIGHTS
from pipeline.settings.features import RESNETS, SIGLIP
from pipeline.settings.fields import flag
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.settings.training import PASSAGES
from pipeline.settings.weights import check_weights, local_files
from tasks.engine.graph import graph, is_trial, latest, stored_items
from tasks.engine.stage import Stage
from tasks.entities import TrainEntityPredictor, TrainWikipedia2Vec
from tasks.ingest import Ingest
from tasks.labels import LabelComponents, labelled_articles
from tasks.photos import DownloadImages
from warehouse.catalog import Catalog, source_key
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_LENGTHS
from warehouse.stages.inputs import knowledge_digest
from warehouse.stages.manifest import Build, Output, Recipe, WorkSummary
from warehouse.stages.publish import list_build, publish_build, was_current
from warehouse.trained.knowledge_base import KnowledgeBase, predictor_folder, vectors_folder

log = logging.getLogger(__name__)


class _FeatureStage(Stage):
    """What the task of every feature does. It reads the rest from the feature's record."""

    feature_name: ClassVar[str]

    @property
    def feature(self) -> Feature:
        return FEATURES[self.feature_name]

    def check(self) -> None:
        if setting := self.weights_setting:
            check_weights(self.settings.flat()[setting], flag(setting))

    def own_settings(self) -> dict[str, Any]:
        return self.feature.group(self.settings).fingerprinted()

    @property
    def weights_setting(self) -> str | None:
        return WEIGHTS.get(self.feature_name)

    def watched(self) -> list[Path]:
        return local_files(self.settings.flat()[self.weights_setting]) if self.weights_setting else []

    def weights_input(self) -> dict[str, str]:
        content = self.files.of(files) if (files := self.watched()) else ""
        return {"weights file": content} if self.weights_setting else {}


class _PhotoFeature(_FeatureStage):
    upstream = (DownloadImages,)

    def inputs(self) -> dict[str, str]:
        return {"photos": self.of(DownloadImages).digests["photos"], **self.weights_input()}

    def estimated_bytes(self, ingested: Path) -> int:
        downloads, stored = latest(self.clone(DownloadImages)), stored_items(self, self.feature.item_kind)
        return disk.for_photo_feature(self.feature, ingested, downloads, stored, self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        return encode_images(workspace, self.feature, self.of(DownloadImages))


class _ArticleFeature(_FeatureStage):
    upstream = (LabelComponents,)
    unit = "articles"

    def inputs(self) -> dict[str, str]:
        return {"articles": self.of(LabelComponents).digests["articles"], **self.weights_input()}

    def estimated_bytes(self, ingested: Path) -> int:
        stored = stored_items(self, self.feature.item_kind)
        return disk.for_article_feature(self.feature, ingested, stored, self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        articles, encoder = labelled_articles(self), self.feature.encoder(self.settings, None)
        return self.feature.cache(workspace, encoder.identity(), articles, encoder, self.unit, articles.labels.name)


class EncodeImages(_PhotoFeature):
    """Cache each photo's grid of vectors in HDF5."""

    feature_name = "image"
    version = 2
    item_version = 2

    def inputs(self) -> dict[str, str]:
        return super().inputs() | IMAGE_ENCODERS.stamps(self.settings.images.image_encoder)

    def check(self) -> None:
        super().check()
        if self.settings.images.image_encoder not in RESNETS and latest(self) is None:
            self.feature.size(self.settings)  # it builds the model, which is too slow to do before every build


class EncodeArticles(_FeatureStage):
    """Cache one vector for each token of each article in LMDB."""

    feature_name = "text"
    version = 2
    item_version = 2
    upstream = (Ingest,)
    unit = "articles"

    @property
    def encodes(self) -> bool:
        """Every build needs the tokeniser and the articles' lengths, even one without this feature."""
        return self.feature_name in self.settings.feature_names or self.goal == self.task_family

    @cached_property
    def lineage(self) -> str:
        return digest(self.task_family, self.own_settings(), self.encodes)

    def inputs(self) -> dict[str, str]:
        digests = self.of(Ingest).digests
        positions = {"photo positions": digests["records"]} if self.settings.decoder.use_position else {}
        positions |= {"whole for every photo": "true"} if self.settings.decoder.finds_subject else {}
        lengths_only = {} if self.encodes else {"lengths only": "true"}
        return {"articles": digests["articles"], **self.weights_input(), **positions, **lengths_only}

    def substitute(self, recipe: Recipe) -> Output | None:
        """One that encoded the articles has their lengths too."""
        inputs = {name: value for name, value in recipe.inputs.items() if name != "lengths only"}
        return self.data.slot(dataclasses.replace(recipe, inputs=inputs)).read()

    @property
    def shared_tokens(self) -> int:
        """The next lower limit of this build. Articles that fit it are encoded for that one."""
        own = self.settings.text
        others = (task.settings.text for task in graph(self.invocation.goal) if isinstance(task, EncodeArticles))
        limits = (each.text_tokens for each in others if each.text_encoder == own.text_encoder)
        return max((limit for limit in limits if limit < own.text_tokens), default=0)

    def estimated_bytes(self, ingested: Path) -> int:
        limits = TokenLimits(ingested, self.settings, stored_items(self, ARTICLE_LENGTHS))
        stored = stored_items(self, self.feature.item_kind)
        return disk.for_articles(limits, stored, self.settings, self.shared_tokens) if self.encodes else 0

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.features.text_encoder import encode_articles

        return encode_articles(workspace, self.feature, self.of(Ingest).folder, self.encodes)


class EmbedEntities(_ArticleFeature):
    """Give each article's mentions their vectors."""

    feature_name = "entities"
    version = 2
    item_version = 2

    @property
    def _given(self) -> KnowledgeBase | None:
        return self.given_run.knowledge if self.given_run else None

    def requires(self) -> list[Stage]:
        return [*super().requires(), *([] if self._given else [self.clone(TrainEntityPredictor)])]

    def knowledge(self) -> KnowledgeBase:
        if self._given:
            return self._given
        vectors, predictor = self.of(TrainWikipedia2Vec), self.of(TrainEntityPredictor)
        both = knowledge_digest(vectors, predictor)
        return KnowledgeBase(vectors_folder(vectors.folder), predictor_folder(predictor.folder), both)

    def inputs(self) -> dict[str, str]:
        return super().inputs() | {"knowledge": self.knowledge().digest}

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.features.entities import embed_entities

        return embed_entities(workspace, labelled_articles(self), self.knowledge())


class EncodePassages(_ArticleFeature):
    """Cache a vector for each passage of each article that has a photo, to be compared with the photo's."""

    feature_name = PASSAGES
    weights_setting = "image_weights"

    def check(self) -> None:
        if self.settings.images.image_encoder != SIGLIP:
            raise JoganicError("EncodePassages needs --image-encoder siglip, as in --preset newsroom.")
        super().check()

    def own_settings(self) -> dict[str, Any]:
        return self.settings.images.fingerprinted()

    def inputs(self) -> dict[str, str]:
        return super().inputs() | {"records": self.of(Ingest).digests["records"], "scenes": SCENES_KEY}

    def work(self, workspace: Workspace) -> WorkSummary:
        return encode_passages(workspace, self.feature, labelled_articles(self))


# A feature that needs nothing special gets its task from its record. Defining a `Stage` registers it.
for _name, _feature in FEATURES.items():
    if _feature.task not in Stage.known:
        _base = {"photo_key": _PhotoFeature, "article_key": _ArticleFeature}[_feature.key_column]
        _own = {"feature_name": _name, "version": _feature.version, "item_version": _feature.version}
        type(_feature.task, (_base,), {**_own, "__doc__": f"Cache the feature `{_name}`.", "__module__": "tasks"})


class BuildFeatures(Stage[Build]):
    """Join labels and features into samples, and make this build the current one."""

    version = 2
    upstream = (Ingest, DownloadImages, LabelComponents)
    groups = ("division",)

    def requires(self) -> list[Stage]:
        names = (name for name in FEATURES if name in ("text", *self.settings.feature_names))
        return [*super().requires(), *(self.clone(Stage.known[FEATURES[name].task]) for name in names)]

    def substitute(self, recipe: Recipe) -> Output[Build] | None:
        """A build of the same records with more features; the current one if it is such."""
        fits = [each for each in self.data.outputs(self.task_family) if each.recipe.covers(recipe)]
        return max(fits, key=lambda each: each.folder.name == Catalog.read(self.data).current, default=None)

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_tables(ingested)

    def work(self, workspace: Workspace) -> WorkSummary[Build]:
        earlier = {task.task_family: task.result for task in self.requires()}
        return build_features(workspace, f"build-{self.recipe().fingerprint[:12]}", earlier)

    @property
    def _is_archive(self) -> bool:
        return not (self.given_run or self.settings.source.limit or self.own_settings())

    def publish(self, output: Output[Build]) -> None:
        if is_trial(self):
            list_build(self.data)
            return
        source = source_key(ingested := self.of(Ingest))
        if not self.settings.build.allow_shrink:
            self.clone(Ingest).check_unchanged(ingested.recipe.inputs.get("files"), OVERRIDE)
            check_loss(self.data, output, source, is_archive=self._is_archive)
        publish_build(self.data, output, ingested, is_archive=self._is_archive, began=self.invoked)
        log.info("%s", build_summary(self.data, output))

    def is_published(self, output: Output[Build]) -> bool:
        ingested = self.of(Ingest)
        return is_trial(self) or was_current(self.data, output, ingested, self.invoked, is_archive=self._is_archive)
