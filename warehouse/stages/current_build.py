"""The current build, for commands that read it without a task."""

from collections.abc import Collection
from pathlib import Path

from warehouse.catalog import BUILDS, Catalog
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.items.photos import Photo
from warehouse.layout import PHOTOS, DataDir
from warehouse.stages.inputs import inputs_of
from warehouse.stages.manifest import OWN_MANIFEST, Build, Ingested, Output, read_manifest
from warehouse.tables.records import ARTICLES
from warehouse.tables.schemas import SAMPLES, Sample


def current_output(data: DataDir) -> Output[Build]:
    if not (current := Catalog.read(data).current):
        raise JoganicError(f"{data.root} holds no build. Give the right --data-dir.")
    return read_manifest(data.stages / BUILDS / current / OWN_MANIFEST)


def input_of(data: DataDir, build: Output[Build], stage: str) -> Output:
    if not (found := inputs_of(build, data.readable_outputs(stage)).get(stage)):
        raise DamagedFile(data.stages / stage, "what it made for the current build is missing")
    return found[-1]


class CurrentBuild:
    def __init__(self, data: DataDir) -> None:
        self.output = current_output(data)
        self.ingested: Output[Ingested] = input_of(data, self.output, "Ingest")
        for output in (self.output, self.ingested):
            output.check_sizes()
        self._photos = data.store(PHOTOS, self.output.stores[PHOTOS])
        self.name = self.output.details.build

    @property
    def photo_root(self) -> Path:
        """The folder or archive in which the samples' relative paths were looked up."""
        return Path(self.ingested.details.root)

    def samples(self, ids: Collection[str]) -> dict[str, Sample]:
        return {sample.sample_id: sample for sample in SAMPLES.read(self.output.folder) if sample.sample_id in ids}

    def bodies(self, samples: Collection[Sample]) -> dict[str, str]:
        """Each sample's article without its headline, by the sample's id."""
        keys = {sample.article_key for sample in samples}
        texts = {
            each.article_key: each.text for each in ARTICLES.read(self.ingested.folder) if each.article_key in keys
        }
        return {
            sample.sample_id: texts[sample.article_key].partition("\n")[2]
            if sample.headline
            else texts[sample.article_key]
            for sample in samples
        }

    def jpeg(self, sample: Sample) -> bytes | None:
        return Photo.unpack(self._photos[sample.download_key]).jpeg if sample.download_key else None
