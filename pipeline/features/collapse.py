"""Whether a build has lost so much of an earlier one that it must not take its place."""

from collections import Counter
from pathlib import Path

from warehouse.catalog import BUILDS, Catalog
from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile
from warehouse.layout import DataDir
from warehouse.stages.manifest import Build, Output
from warehouse.tables.records import REJECTS
from warehouse.tables.schemas import SAMPLES

MAX_LOSS = 0.25
OVERRIDE = "If that is intended, pass --allow-shrink true."
_CAUSES = {
    "samples": "that they are no longer in the source",
    "photos": "that their records no longer name a photo",
    "captions": "that their records no longer have a caption",
}


def _counts(folder: Path) -> Counter[str]:
    counts = Counter[str]()
    for image, caption in SAMPLES.values(folder, "image", "caption"):
        counts.update(samples=1, photos=image is not None, captions=caption is not None)
    return counts


def loss(before: Path, after: Path, *, is_same_source: bool, is_archive: bool) -> str | None:
    """What was lost between two builds' folders, if it is too much. Of another source, only rejects count."""
    had, has = _counts(before), _counts(after)
    rejected = dict(REJECTS.values(after, "sample_id", "reason"))
    reasons = Counter(rejected[name] for (name,) in SAMPLES.values(before, "sample_id") if name in rejected)
    lost = had - has if is_same_source else Counter()
    lost["samples"] = max(lost["samples"], reasons.total())
    if not (what := next((name for name in _CAUSES if lost[name] > MAX_LOSS * had[name]), None)):
        return None
    if not is_archive and reasons.total() <= MAX_LOSS * had["samples"]:
        earlier = {name for (name,) in SAMPLES.values(before, "sample_id")}
        is_disjoint = not any(name in earlier for (name,) in SAMPLES.values(after, "sample_id"))
        if is_disjoint or not has["captions"]:
            return None  # a desk's inbox, which holds other photos each day
    # A reject with no id, such as a broken line, may be one of those lost.
    new = Counter(rejected.values()) - Counter(reason for (reason,) in REJECTS.values(before, "reason"))
    causes = {f'the reject "{reason}" (see {after / REJECTS.name})': count for reason, count in (reasons | new).items()}
    causes[_CAUSES[what]] = lost[what] - sum(causes.values())
    cause = max(causes, key=lambda each: causes[each])
    return (
        f"This build has lost {lost[what]:,} of the {had[what]:,} {what} of the last one, so it has not become "
        f"current. The commonest cause, for {causes[cause]:,}, is {cause}."
    )


def check_loss(data: DataDir, build: Output[Build], source: str, *, is_archive: bool) -> None:
    """Compare it with the last build of the same source, or else with the archive's last."""
    catalog = Catalog.read(data)
    same = [each for each in catalog.since_archive() if each.source == source]
    for earlier in same[-1:] or catalog.since_archive()[:1]:
        if not SAMPLES.parts(folder := data.stages / BUILDS / earlier.folder):
            return
        try:
            problem = loss(folder, build.folder, is_same_source=bool(same), is_archive=is_archive)
        except DamagedFile as error:
            if not error.path.is_relative_to(folder):
                raise
            return  # this build is how that one is mended
        if problem:
            raise JoganicError(f"{problem} Mend that and run the same command again. {OVERRIDE}")
