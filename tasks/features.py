"""EncodeImages, EncodeArticles and BuildFeatures."""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path

from pipeline.encode_articles.token_limits import ReadingPlan
from pipeline.settings.fields import Group
from pipeline.support import disk
from pipeline.support.weights import check_weights, weights_stamp
from tasks.engine.stage import Stage
from tasks.entities import EmbedEntities
from tasks.ingest import Ingest
from tasks.labels import LabelComponents
from tasks.photos import DownloadImages
from warehouse.hashing import digest
from warehouse.layout import ARTICLE_FEATURES, ARTICLE_LENGTHS, IMAGE_FEATURES, PHOTOS
from warehouse.stages.manifest import Output, WorkSummary
from warehouse.stages.publish import publish_build, was_current
from warehouse.tables.records import ARTICLES, DOWNLOADS
from warehouse.trained.runs import tokenizer_path

log = logging.getLogger(__name__)


class EncodeImages(Stage):
    """Cache each photo's ResNet grid in HDF5."""

    version = 2
    item_version = 2
    upstream = (DownloadImages,)

    def check(self) -> None:
        check_weights(self.settings.images.image_weights, "--image-weights")

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.images,)

    def inputs(self) -> dict[str, str]:
        weights = weights_stamp(self.settings.images.image_weights)
        return {"photos": self.of(DownloadImages).digests["photos"], "weights file": weights}

    def room(self, ingested: Path) -> int:
        known = disk.known_photos(self.clone(DownloadImages).latest(), self.latest_store(IMAGE_FEATURES))
        return disk.for_grids(disk.new_photos(ingested, known), self.settings)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.encode_images.encoder import ImageEncoder, StoredPhotoEncoder
        from pipeline.support.runtime.hardware import Hardware

        downloads = self.of(DownloadImages)
        photos = self.data.blobs(PHOTOS, downloads.stores[PHOTOS])
        encoder = ImageEncoder(self.settings.images, Hardware.of(self.settings.build))
        identity = encoder.identity()
        name = digest(self.item_version, identity)

        def keys() -> Iterator[tuple[str, str]]:
            rows = DOWNLOADS.read(downloads.folder)
            return ((row.photo_key, row.download_key) for row in rows if row.photo_key and row.download_key)

        store = self.data.grids(name, self.not_before)
        filled = self.fill(folder, store, keys, StoredPhotoEncoder(encoder, photos), "Encoding")
        return filled.outcome(IMAGE_FEATURES, name, encoder=identity, hardware=encoder.hardware.describe())


class EncodeArticles(Stage):
    """Cache one vector for each token of each article in LMDB."""

    version = 2
    item_version = 2
    upstream = (Ingest,)
    unit = "articles"

    def check(self) -> None:
        check_weights(self.settings.text.text_encoder, "--text-encoder")

    def groups(self) -> tuple[Group, ...]:
        return (self.settings.text,)

    def inputs(self) -> dict[str, str]:
        digests = self.of(Ingest).digests
        inputs = {"articles": digests["articles"], "weights file": weights_stamp(self.settings.text.text_encoder)}
        return inputs | ({"photo positions": digests["records"]} if self.settings.decoder.use_position else {})

    @property
    def shared_tokens(self) -> int:
        """The next lower limit of this build. Articles that fit it are encoded for that one."""
        own = self.settings.text
        others = (task.settings.text for task in self.whole_build if isinstance(task, EncodeArticles))
        limits = (each.text_tokens for each in others if each.text_encoder == own.text_encoder)
        return max((limit for limit in limits if limit < own.text_tokens), default=0)

    def room(self, ingested: Path) -> int:
        plan = ReadingPlan(ingested, self.settings, self.latest_store(ARTICLE_LENGTHS))
        return disk.for_articles(plan, self.latest_store(ARTICLE_FEATURES), self.settings, self.shared_tokens)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.encode_articles.encoder import TextEncoder, TokenCounter
        from pipeline.support.runtime.hardware import Hardware

        encoder = TextEncoder(self.settings.text, Hardware.of(self.settings.build))
        encoder.tokens.save(tokenizer_path(folder))
        identity = encoder.identity()
        name = digest(self.item_version, identity)
        ingested, lengths = self.of(Ingest).folder, self.data.blobs(ARTICLE_LENGTHS, name)

        def texts() -> Iterator[tuple[str, str]]:
            return ((article.article_key, article.text) for article in ARTICLES.read(ingested))

        self.fill(folder, lengths, texts, TokenCounter(encoder), "Counting tokens")
        store = self.data.blobs(ARTICLE_FEATURES, name, self.not_before)
        filled = self.fill(folder, store, ReadingPlan(ingested, self.settings, lengths).articles, encoder, "Encoding")
        outcome = filled.outcome(ARTICLE_FEATURES, name, encoder=identity, hardware=encoder.hardware.describe())
        return dataclasses.replace(outcome, stores={**outcome.stores, ARTICLE_LENGTHS: name})


class BuildFeatures(Stage):
    """Join labels and features into samples, and make this build the current one."""

    version = 2
    upstream = (Ingest, DownloadImages, LabelComponents, EncodeImages, EncodeArticles, EmbedEntities)

    def room(self, ingested: Path) -> int:
        return disk.for_tables(ingested)

    def work(self, folder: Path) -> WorkSummary:
        from pipeline.build_features.stage import assemble

        earlier = [task.result for task in self.requires()]
        stores = {kind: name for output in earlier for kind, name in output.stores.items()}
        lengths = self.data.blobs(ARTICLE_LENGTHS, stores[ARTICLE_LENGTHS])
        plan = ReadingPlan(self.of(Ingest).folder, self.settings, lengths)
        build = f"build-{self.recipe().fingerprint[:12]}"
        outcome = assemble(build, self.data, stores, [output.folder for output in earlier], plan, folder)
        encoders = {
            "text": self.of(EncodeArticles).details["encoder"],
            "image": self.of(EncodeImages).details["encoder"],
        }
        editions = {kind: edition for output in earlier for kind, edition in output.details.get("editions", {}).items()}
        return dataclasses.replace(outcome, details={**outcome.details, "encoders": encoders, "editions": editions})

    def publish(self, output: Output) -> None:
        from pipeline.build_features.summary import build_summary

        if not self.is_trial:
            publish_build(self.data, output)
            log.info("%s", build_summary(self.data, output))

    def is_published(self, output: Output) -> bool:
        return self.is_trial or was_current(self.data, output, since=self.invoked)
