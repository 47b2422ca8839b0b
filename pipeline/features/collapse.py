"""Finding the earlier builds of a new build's source, and refusing to replace them if it has lost too much."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import numpy as np

from pipeline import sample
from warehouse.catalog import Catalog, KeptBuild
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.layout import BUILDS, DataDir
from warehouse.stages.current_build import source_of
from warehouse.stages.manifest import OWN_MANIFEST, read_manifest
from warehouse.tables.records import REJECTS
from warehouse.tables.schemas import SAMPLES

MAX_LOSS = 0.25
OVERRIDE = "If that is intended, pass --allow-shrink true."
_CAUSES = {
    "samples": "that they are no longer in the source",
    "photos": "that their records no longer name a photo",
    "captions": "that their records no longer have a caption",
}


def refuse_sample_over_archive(data: DataDir) -> None:
    """Stop a build of the built-in sample in a directory that holds a real source, since `--source` was forgotten."""
    kept = Catalog.read(data).kept
    invented = sample.article_keys() if kept else set()
    for folder in [data.stages / BUILDS / build.folder for build in reversed(kept)]:
        if SAMPLES.parts(folder) and invented.isdisjoint(key for (key,) in SAMPLES.values(folder, "article_key")):
            source = source_of(data, read_manifest(folder / OWN_MANIFEST))
            raise JoganicError(
                f"No --source was given, and {data.root} holds {source}. Give --source, here or in luigi.cfg. "
                "To build the invented sample, choose another --data-dir."
            )


def _record_hashes(folder: Path) -> np.ndarray:
    """Return [samples, 3]: a hash of each pair among a sample's id, article and photo.

    Two samples are the same record if they agree in any pair. So a record outlives an edit, a new photo or a new id,
    and two sources that both number their records from 1 are told apart.
    """
    hashes: list[int] = []
    for sample_id, article, photo in SAMPLES.values(folder, "sample_id", "article_key", "photo_key"):
        pairs = [(sample_id, article), (sample_id, photo), (article, photo)]
        hashes += map(hash, pairs if photo else pairs[:1] * 3)  # Without a photo, only the first pair counts.
    return np.array(hashes, np.int64).reshape(-1, 3)


def _counts(folder: Path) -> Counter[str]:
    counts = Counter[str]()
    for image, caption in SAMPLES.values(folder, "image", "caption"):
        counts["samples"] += 1
        if image:
            counts["photos"] += 1
        if caption:
            counts["captions"] += 1
    return counts


def describe_loss(before: Path, after: Path) -> str | None:
    """Return a message if `after` lacks over MAX_LOSS of the samples, photos or captions of `before`, or else None."""
    had = _counts(before)
    lost = had - _counts(after)
    rejects = dict(REJECTS.values(after, "sample_id", "reason"))
    now_rejected = Counter(rejects[name] for (name,) in SAMPLES.values(before, "sample_id") if name in rejects)
    lost["samples"] = max(lost["samples"], now_rejected.total())  # New records may hide the loss of old ones.
    what = next((name for name in _CAUSES if lost[name] > MAX_LOSS * had[name]), None)
    if what is None:
        return None
    # A new reject that has no id, such as a broken line, may also be one of the lost.
    new_rejects = Counter(rejects.values()) - Counter(reason for (reason,) in REJECTS.values(before, "reason"))
    causes = Counter[str]()
    for reason, count in (now_rejected | new_rejects).items():
        causes[f'the reject "{reason}" (see {after / REJECTS.name})'] = count
    causes[_CAUSES[what]] = lost[what] - causes.total()  # This is the loss that no reject explains.
    ((cause, count),) = causes.most_common(1)
    return (
        f"This build has lost {lost[what]:,} of the {had[what]:,} {what} of the last one, so it has not become "
        f"current. The commonest cause, for {count:,}, is {cause}."
    )


class Succession:
    """Compares a new build with the builds that the catalog keeps."""

    def __init__(self, data: DataDir, new: KeptBuild) -> None:
        self._builds = data.stages / BUILDS
        self._new = new
        self._kept = Catalog.read(data).kept
        self._shares_records: dict[str, bool] = {}

    @cached_property
    def _new_hashes(self) -> np.ndarray:
        return _record_hashes(self._builds / self._new.folder)

    def shares_records(self, earlier: KeptBuild) -> bool:
        """Return whether most records of the smaller of the two builds are in the other."""
        if earlier.folder not in self._shares_records:
            self._shares_records[earlier.folder] = False
            new_hashes = self._new_hashes
            with suppress(DamagedFile):  # The new build may be how the earlier one is mended.
                hashes = _record_hashes(self._builds / earlier.folder)
                shared = np.isin(new_hashes, hashes).any(axis=1).sum()
                self._shares_records[earlier.folder] = bool(shared > min(len(hashes), len(new_hashes)) / 2)
        return self._shares_records[earlier.folder]

    def _has_same_origin(self, earlier: KeptBuild) -> bool:
        if earlier.origin != self._new.origin:
            return False
        # With `--run`, other photos under an archive's path are only there to be drafted, and do not replace it.
        return earlier.for_run or not self._new.for_run or self.shares_records(earlier)

    def _of_same_source(self, candidates: Iterable[KeptBuild]) -> list[KeptBuild]:
        """Return the builds with the same path and source settings, or failing that, those with the same records."""
        candidates = list(candidates)
        return list(filter(self._has_same_origin, candidates)) or list(filter(self.shares_records, candidates))

    @cached_property
    def previous(self) -> KeptBuild | None:
        """Return the last build of the same source and the same subset of it, such as a `--limit`."""
        earlier = self._of_same_source(build for build in self._kept if build.subset == self._new.subset)
        return earlier[-1] if earlier else None

    def _describe_loss(self, earlier: KeptBuild) -> str | None:
        folder = self._builds / earlier.folder
        try:
            return describe_loss(folder, self._builds / self._new.folder)
        except DamagedFile as error:
            if not error.path.is_relative_to(folder):
                raise
            return None  # A damaged earlier build gives nothing to compare with.

    def check_loss(self) -> None:
        """Raise a JoganicError if the new build has lost too much of the previous one."""
        if self.previous is None:
            return
        if self._new.for_run and not self.shares_records(self.previous):
            return  # This is a desk's inbox, which holds other photos each day.
        problem = self._describe_loss(self.previous)
        if problem:
            raise JoganicError(f"{problem} Mend that and run the same command again. {OVERRIDE}")

    def superseded(self) -> list[KeptBuild]:
        """Return the builds that gc need no longer keep. One from another path goes only if little is lost."""
        earlier = self._of_same_source(filter(self._new.can_supersede, self._kept))
        return [build for build in earlier if self._has_same_origin(build) or not self._describe_loss(build)]
