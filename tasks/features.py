"""A task for each cached feature, and BuildFeatures."""

import logging
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from pipeline import disk_estimates as disk
from pipeline.features.base import Feature
from pipeline.features.build import build_features, build_summary
from pipeline.features.collapse import OVERRIDE, Succession, refuse_sample_over_archive
from pipeline.features.descriptions import images_outside_training
from pipeline.features.image import encode_images
from pipeline.features.passages import SCENES_KEY, encode_passages
from pipeline.features.registry import FEATURES
from pipeline.features.text import TokenLimits
from pipeline.runtime.workspace import Workspace
from pipeline.settings import WEIGHTS
from pipeline.settings.features import RESNETS, SIGLIP
from pipeline.settings.fields import flag
from pipeline.settings.plugins import IMAGE_ENCODERS
from pipeline.settings.training import DESCRIPTIONS, PASSAGES
from pipeline.settings.weights import check_weights, local_files
from tasks.engine.options import remember_options
from tasks.engine.stage import Stage
from tasks.entities import TrainEntityPredictor, TrainWikipedia2Vec
from tasks.ingest import Ingest
from tasks.labels import LabelComponents, labelled_articles
from tasks.photos import DownloadImages
from warehouse.catalog import Catalog, KeptBuild
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_LENGTHS, knowledge_digest
from warehouse.stages.manifest import Build, Output, Recipe, WorkSummary
from warehouse.stages.publish import list_build, publish_build, was_current
from warehouse.trained.knowledge_base import KnowledgeBase, predictor_folder, vectors_folder

log = logging.getLogger(__name__)


class _FeatureStage(Stage):
    """What the task of every feature does. It reads the rest from the feature's entry in `FEATURES`."""

    feature_name: ClassVar[str]

    @property
    def feature(self) -> Feature:
        return FEATURES[self.feature_name]

    def check(self) -> None:
        if self.weights_setting:
            check_weights(self.settings.flat()[self.weights_setting], flag(self.weights_setting))

    def own_settings(self) -> dict[str, Any]:
        return self.feature.group(self.settings).fingerprinted()

    @property
    def weights_setting(self) -> str | None:
        """The name of the setting that gives its encoder's weights, if it has one."""
        return WEIGHTS.get(self.feature_name)

    def watched(self) -> list[Path]:
        return local_files(self.settings.flat()[self.weights_setting]) if self.weights_setting else []

    def weights_input(self) -> dict[str, str]:
        """Return the input that stands for local weights. Those from the hub are known by their name alone."""
        if not self.weights_setting:
            return {}
        files = self.watched()
        return {"weights file": self.file_digests.of(files) if files else ""}


class _PhotoFeature(_FeatureStage):
    upstream = (DownloadImages,)

    def inputs(self) -> dict[str, str]:
        return {"photos": self.of(DownloadImages).digests["photos"], **self.weights_input()}

    def estimated_bytes(self, ingested: Path) -> int:
        downloads = self.clone(DownloadImages).latest()
        stored = self.stored_items(self.feature.item_kind)
        return disk.for_photo_feature(self.feature, ingested, downloads, stored, self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        return encode_images(workspace, self.feature, self.of(DownloadImages))


class _ArticleFeature(_FeatureStage):
    upstream = (LabelComponents,)
    unit = "articles"

    def inputs(self) -> dict[str, str]:
        return {"articles": self.of(LabelComponents).digests["articles"], **self.weights_input()}

    def estimated_bytes(self, ingested: Path) -> int:
        stored = self.stored_items(self.feature.item_kind)
        return disk.for_article_feature(self.feature, ingested, stored, self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        articles = labelled_articles(self)
        encoder = self.feature.encoder(self.settings, None)  # It needs no entity vectors.
        label_store = articles.labels.name  # The encoder reads the labels, so its items depend on them too.
        return self.feature.cache(workspace, encoder.identity(), articles, encoder, self.unit, label_store)


class EncodeImages(_PhotoFeature):
    """Cache each photo's grid of vectors in HDF5."""

    feature_name = "image"
    version = 2
    item_version = 2

    def inputs(self) -> dict[str, str]:
        return super().inputs() | IMAGE_ENCODERS.stamps(self.settings.images.image_encoder)

    def check(self) -> None:
        super().check()
        if self.settings.images.image_encoder not in RESNETS and self.latest() is None:
            # This builds the model, only to fail early if it cannot be built. That is too slow for every build.
            self.feature.size(self.settings)


class DescribePhotos(_PhotoFeature):
    """Cache what the vision model says of each photo that can get a draft."""

    feature_name = DESCRIPTIONS

    @property
    def _describes_all(self) -> bool:
        """True if training photos may be drafted. If not, they are left out, since describing is slow."""
        is_divided_anew = bool(self.settings.division.fold)
        return is_divided_anew or "train" in self.settings.selection.split_names

    @cached_property
    def lineage(self) -> str:
        return digest(
            self.task_family, self.own_settings(), self._describes_all, [task.lineage for task in self.requires()]
        )

    def inputs(self) -> dict[str, str]:
        if self._describes_all:
            return super().inputs()
        return super().inputs() | {"records": self.of(Ingest).digests["records"]}

    def work(self, workspace: Workspace) -> WorkSummary:
        wanted = None if self._describes_all else images_outside_training(self.of(Ingest).folder)
        return encode_images(workspace, self.feature, self.of(DownloadImages), wanted)


class EncodeArticles(_FeatureStage):
    """Cache one vector for each token of each article in LMDB."""

    feature_name = "text"
    version = 2
    item_version = 2
    upstream = (Ingest,)
    unit = "articles"

    @property
    def encodes(self) -> bool:
        """Say whether the build has this feature, or the user asked for this task by name.

        If not, the task only measures the articles' lengths in tokens, which every build needs.
        """
        return self.feature_name in self.settings.feature_names or self.goal == self.task_family

    @cached_property
    def lineage(self) -> str:
        """An experiment's variants share this task if they agree on these, so that it is scheduled only once."""
        return digest(self.task_family, self.own_settings(), self.encodes)

    def inputs(self) -> dict[str, str]:
        digests = self.of(Ingest).digests
        inputs = {"articles": digests["articles"], **self.weights_input()}
        if self.settings.decoder.use_position:
            inputs["photo positions"] = digests["records"]
        if self.settings.decoder.finds_subject:  # Every article that has a photo is then encoded to its end.
            inputs["whole for every photo"] = "true"
        if not self.encodes:
            inputs["lengths only"] = "true"
        return inputs

    def find_substitute(self, recipe: Recipe) -> Output | None:
        """Return the output that encoded the same articles, if there is one, since it has their lengths too."""
        inputs = {name: value for name, value in recipe.inputs.items() if name != "lengths only"}
        return self.data.slot(recipe.with_inputs(inputs)).read()

    def estimated_bytes(self, ingested: Path) -> int:
        if not self.encodes:
            return 0
        limits = TokenLimits(ingested, self.settings, self.stored_items(ARTICLE_LENGTHS))
        stored = self.stored_items(self.feature.item_kind)
        return disk.for_articles(limits, stored, self.settings)

    def work(self, workspace: Workspace) -> WorkSummary:
        from pipeline.features.text_encoder import encode_articles

        return encode_articles(workspace, self.feature, self.of(Ingest).folder, self.encodes)


class EmbedEntities(_ArticleFeature):
    """Give each article's mentions their vectors."""

    feature_name = "entities"
    version = 2
    item_version = 2

    @property
    def _run_knowledge(self) -> KnowledgeBase | None:
        """The entity vectors that come with `--run`."""
        return self.given_run.knowledge if self.given_run else None

    def requires(self) -> list[Stage]:
        if self._run_knowledge:
            return super().requires()
        return [*super().requires(), self.clone(TrainEntityPredictor)]

    def knowledge(self) -> KnowledgeBase:
        if self._run_knowledge:
            return self._run_knowledge
        vectors = self.of(TrainWikipedia2Vec)
        predictor = self.of(TrainEntityPredictor)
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
        settings = self.settings.images.fingerprinted()
        return {name: value for name, value in settings.items() if name != "image_patches"}

    def inputs(self) -> dict[str, str]:
        # The fixed texts that tell a photo of people from one of things are encoded here too. They are the scenes.
        return super().inputs() | {"records": self.of(Ingest).digests["records"], "scenes": SCENES_KEY}

    def work(self, workspace: Workspace) -> WorkSummary:
        return encode_passages(workspace, self.feature, labelled_articles(self))


def _define_task(name: str, feature: Feature) -> None:
    """Make the task of a feature that needs nothing special. Defining a `Stage` registers it."""
    base = {"photo_key": _PhotoFeature, "article_key": _ArticleFeature}[feature.key_column]
    attributes = {"feature_name": name, "version": feature.version, "item_version": feature.version}
    type(feature.task, (base,), {**attributes, "__doc__": f"Cache the feature `{name}`.", "__module__": "tasks"})


for _name, _feature in FEATURES.items():
    if _feature.task not in Stage.known:
        _define_task(_name, _feature)


class BuildFeatures(Stage[Build]):
    """Join labels and features into samples, and make this build the current one."""

    version = 3
    upstream = (Ingest, DownloadImages, LabelComponents)
    groups = ("division",)

    def check(self) -> None:
        if not self.settings.source.source:  # The built-in sample must not replace a build of real data.
            refuse_sample_over_archive(self.data)

    def requires(self) -> list[Stage]:
        features = [feature for name, feature in FEATURES.items() if name in ("text", *self.settings.feature_names)]
        return [*super().requires(), *(self.clone(Stage.known[feature.task]) for feature in features)]

    def find_substitute(self, recipe: Recipe) -> Output[Build] | None:
        """Return a build of the same records with more features. The current one is preferred."""
        fitting = []
        for output in self.data.outputs(self.task_family):
            has_all_inputs = output.recipe.inputs.items() >= recipe.inputs.items()
            if has_all_inputs and output.recipe.with_inputs(recipe.inputs) == recipe:
                fitting.append(output)
        return max(fitting, key=lambda output: output.folder.name == Catalog.read(self.data).current, default=None)

    def estimated_bytes(self, ingested: Path) -> int:
        return disk.for_tables(ingested)

    def work(self, workspace: Workspace) -> WorkSummary[Build]:
        earlier = {task.task_family: task.result for task in self.requires()}
        return build_features(workspace, f"build-{self.recipe().fingerprint[:12]}", earlier)

    def _catalog_entry(self, output: Output[Build]) -> KeptBuild:
        return KeptBuild.of(output, self.of(Ingest), for_run=bool(self.given_run))

    def publish(self, output: Output[Build]) -> None:
        """Make the build current, unless its source changed meanwhile or it has lost too many records.

        An experiment's build only shows its rows in the tables, and never becomes current.
        """
        if self.is_trial:
            list_build(self.data)
            return
        ingested = self.of(Ingest)
        entry = self._catalog_entry(output)
        succession = Succession(self.data, entry)  # This finds the earlier builds of the same source.
        if not self.settings.build.allow_shrink:
            self.clone(Ingest).check_unchanged(ingested.recipe.inputs.get("files"), OVERRIDE)
            succession.check_loss()
        publish_build(self.data, output, ingested, entry, succession.previous, succession.superseded())
        remember_options(self.data, self.given)
        log.info("%s", build_summary(self.data, output))

    def reused(self, output: Output[Build]) -> None:
        """Note the settings that the user gave, which `joganic status` takes as its defaults."""
        if not self.is_trial and Catalog.read(self.data).current == output.folder.name:
            remember_options(self.data, self.given)

    def is_published(self, output: Output[Build]) -> bool:
        """Say whether the build has been current at any time since this command began."""
        if self.is_trial:
            return True
        return was_current(self.data, output, self.of(Ingest), self._catalog_entry(output), since=self.invoked)
