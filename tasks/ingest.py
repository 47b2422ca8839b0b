"""The task Ingest, which runs again whenever its source's files change."""

import logging
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from pipeline import sample
from pipeline.ingest.added import added_files
from pipeline.ingest.formats import recognise
from pipeline.ingest.source import ImportRequest, Source
from pipeline.ingest.stage import ingest
from pipeline.runtime.workspace import Workspace
from tasks.engine.stage import Stage
from warehouse.errors import JoganicError
from warehouse.file_digests import digest_names, files_under
from warehouse.hashing import digest
from warehouse.stages.manifest import Ingested, Output, WorkSummary
from warehouse.upkeep.usage import forgotten_articles

log = logging.getLogger(__name__)
_SMALL_BYTES = 20 * 2**20


class Ingest(Stage[Ingested]):
    """Import a source of articles, photos and captions, in whichever format it comes."""

    version = 6
    priority = 1  # first, so that the disk needed is known before any long work
    groups = ("source",)

    @cached_property
    def _path(self) -> Path:
        return Path(self.settings.source.source or sample.RECORDS).expanduser().resolve()

    @cached_property
    def _source(self) -> Source:
        request = ImportRequest(
            path=self._path,
            settings=self.settings.source,
            download=self.settings.download,
            fetched=self.data.fetched,
            forgotten=forgotten_articles(self.data),
        )
        return recognise(request)

    def check(self) -> None:
        self.inputs()  # It raises if the source cannot be found or recognised.

    def watched(self) -> list[Path]:
        return [*self._source.files, *added_files(self._source.added)]

    @cached_property
    def _content(self) -> str:
        return self.file_digests.of(self.watched())

    def inputs(self) -> dict[str, str]:
        source = self._source
        if source.files:
            # The format that is read counts, and not the flag, so that naming the one recognised changes nothing.
            inputs = {"source": str(self._path), "files": self._content, "root": str(source.root)}
            inputs["format"] = source.format
        else:  # an API's replies are in the data directory, which may move
            inputs = {"source": self.settings.source.source}
        if source.forgotten:
            inputs["forgotten"] = digest(sorted(source.forgotten))
        if source.plugin:
            inputs["plug-in"] = source.plugin
        if source.listed_folder:
            inputs["names of photos"] = digest_names(source.listed_folder)
        return inputs

    def check_unchanged(self, content: str | None, advice: str = "") -> None:
        """Raise if the source's files no longer have the digest `content`. With None, nothing is compared."""
        try:
            is_same = content is None or self.file_digests.of(self.watched()) == content
        except FileNotFoundError:
            is_same = False
        if not is_same:
            raise JoganicError(
                f"{self._path} changed during the build, perhaps because it is still being written. "
                f"Run the same command again once it is whole. {advice}".strip()
            )

    @property
    def is_small(self) -> bool:
        """Return whether the source can be read in a few seconds, and without the network."""
        if not self._source.files or self.settings.source.fetch_pages == "true":
            return False
        sizes = (file.stat().st_size for path in self._source.files for file in files_under(path))
        return all(total <= _SMALL_BYTES for total in accumulate(sizes))  # This stops early in a large folder.

    def work(self, workspace: Workspace) -> WorkSummary[Ingested]:
        try:
            return ingest(self._source, self.settings.source, workspace.folder, self.settings.build.allow_shrink)
        finally:
            self.check_unchanged(self._content)

    def publish(self, output: Output) -> None:
        if self.goal == self.task_family:
            log.info("Its Parquet tables are in %s. BuildFeatures puts them under %s.", output.folder, self.data.tables)
