"""The current build, for commands that read it without a task."""

from collections.abc import Collection
from pathlib import Path

from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.items.photos import Photo
from warehouse.layout import BUILDS, INGEST, PHOTOS, DataDir, inputs_of
from warehouse.stages.manifest import OWN_MANIFEST, Build, Ingested, Output, read_manifest
from warehouse.tables.records import article_texts
from warehouse.tables.schemas import SAMPLES, Sample


def current_output(data: DataDir) -> Output[Build]:
    current = Catalog.read(data).current
    if not current:
        raise JoganicError(f"{data.root} holds no build. Give the right --data-dir.")
    return read_manifest(data.stages / BUILDS / current / OWN_MANIFEST)


def input_of(data: DataDir, build: Output[Build], stage: str) -> Output:
    """Return the output of an earlier stage that a build joined."""
    outputs = inputs_of(build, data.readable_outputs(stage)).get(stage)
    if not outputs:
        raise DamagedFile(data.stages / stage, "what it made for the current build is missing")
    return outputs[-1]


def source_of(data: DataDir, build: Output[Build]) -> str:
    """Return the file or folder from which a build's records were last read."""
    return input_of(data, build, INGEST).recipe.inputs["source"]


class CurrentBuild:
    """Reads the samples, articles and photos of the build that was current when it was opened."""

    def __init__(self, data: DataDir) -> None:
        self.output = current_output(data)
        self.output.check_sizes()
        self.ingested: Output[Ingested] = input_of(data, self.output, INGEST)
        self.ingested.check_sizes()
        self.name = self.output.details.build
        self._photos = data.store(PHOTOS, self.output.stores[PHOTOS])

    @property
    def photo_root(self) -> Path:
        """The folder or archive in which the samples' relative paths were looked up."""
        return Path(self.ingested.details.root)

    def samples(self, ids: Collection[str]) -> dict[str, Sample]:
        return {sample.sample_id: sample for sample in SAMPLES.read(self.output.folder) if sample.sample_id in ids}

    def bodies(self, samples: Collection[Sample]) -> dict[str, str]:
        """Return each sample's article without its headline, by the sample's id."""
        wanted = {sample.article_key for sample in samples}
        texts = {key: text for key, text in article_texts(self.ingested.folder) if key in wanted}
        bodies = {}
        for sample in samples:
            text = texts[sample.article_key]
            bodies[sample.sample_id] = text.partition("\n")[2] if sample.headline else text
        return bodies

    def jpeg(self, sample: Sample) -> bytes | None:
        if not sample.download_key:
            return None
        return Photo.unpack(self._photos[sample.download_key]).jpeg
