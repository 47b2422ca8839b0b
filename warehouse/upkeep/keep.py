"""What gc keeps. It stops with the cause if it cannot tell."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import numpy as np

from warehouse.catalog import Catalog, Publication
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.items.keys import KEY, key_array, read_keys
from warehouse.items.photos import wanted_receipts
from warehouse.layout import ARTICLE_LENGTHS, PHOTOS, DataDir
from warehouse.stages.damage import checksums, damage
from warehouse.stages.inputs import inputs_of, knowledge_outputs
from warehouse.stages.manifest import OWN_MANIFEST, Build, Derived, Drafted, Output, Trained, read_manifest
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.names import is_trained_on
from warehouse.trained.runs import RunFolder

Outputs = dict[str, Output]  # by the name of each one's folder
Keys = dict[tuple[str, str], np.ndarray]  # by kind of item and store
_LENGTHS_ONLY = f"EncodeArticles.{ARTICLE_LENGTHS}"  # what a build without the feature `text` has in its place
_REBUILD = "Restore it, or run `joganic verify` and then the build"


def doubt(cause: object, mend: str = _REBUILD) -> JoganicError:
    return JoganicError(f"Nothing was deleted, since it is not clear what is in use: {cause}. {mend}.")


def read_outputs(data: DataDir) -> Outputs:
    for folder in data.folders():
        if not (folder / OWN_MANIFEST).exists():
            raise doubt(f"{folder / OWN_MANIFEST} is missing", "Run `joganic verify`")
    return {folder.name: read_manifest(folder / OWN_MANIFEST) for folder in data.folders()}


def kept_builds(outputs: Outputs, catalog: Catalog) -> list[Output[Build]]:
    """The current build, the archive's last, and the largest since then. Also, for a feature that they lack, the newest
    build that has it, so that one experiment with fewer `--inputs` does not cost the other features.
    """
    if catalog.current not in outputs:
        if catalog.current or catalog.builds:
            raise doubt("the current build is unknown or missing", "Run the nightly build again, which mends that")
        return []
    recent = catalog.since_archive()
    if recent[0].is_archive and recent[0].folder not in outputs:
        raise doubt("the archive's last build is missing", "Run the nightly build again, which mends that")
    by_source: dict[str, Publication] = {each.source: each for each in recent if each.folder in outputs}
    largest = max(by_source.values(), key=lambda each: (outputs[each.folder].computed, each.at))
    names = {catalog.current, largest.folder, *(each.folder for each in recent if each.is_archive)}
    builds = sorted((each for each in outputs.values() if isinstance(each.details, Build)), key=lambda b: b.finished)
    newest = {name: build.folder.name for build in builds for name in build.recipe.inputs}
    lacking = newest.keys() - {key for name in names for key in outputs[name].recipe.inputs} - {_LENGTHS_ONLY}
    return [outputs[name] for name in sorted(names | {newest[key] for key in lacking})]


def _is_drafted_on(drafts: Output, build: Output[Build]) -> bool:
    return isinstance(drafts.details, Drafted) and drafts.recipe.inputs["samples"] == build.digests["samples"]


def kept_runs(outputs: Outputs, catalog: Catalog, builds: Iterable[Output[Build]], newest: int) -> set[str]:
    """The named, the `newest`, and for each kept build the last to be trained on it and to draft for it."""
    for name, each in catalog.names.items():
        if each.folder not in outputs:
            raise doubt(f"the run named {name} is missing", f"Restore it, or run `joganic name --remove {name}`")
    runs = [catalog.runs[name] for name in catalog.newest_runs() if catalog.runs[name] in outputs]
    kept = {*runs[:newest], *(each.folder for each in catalog.names.values())}
    for build in builds:
        kept |= set([run for run in runs if is_trained_on(outputs[run], build)][:1])
        drafters = {catalog.runs.get(each.details.trained) for each in outputs.values() if _is_drafted_on(each, build)}
        kept |= set([run for run in runs if run in drafters][:1])
    return kept


def kept_outputs(
    outputs: Outputs, builds: Collection[Output[Build]], runs: Collection[str], is_unfinished: Callable[[int], bool]
) -> set[str]:
    """These builds with what they joined, these runs, the entity vectors of both, their results, and unfinished work.

    What a kept stage was once made from does not stay, or old nights' articles would.
    """
    oldest_first = sorted(outputs.values(), key=lambda each: each.finished)
    kept = {build.folder.name for build in builds} | set(runs)
    for build in builds:
        for stage, fits in inputs_of(build, oldest_first).items():
            if not fits:
                raise doubt(f"what {stage} made for {build.details.build} is missing")
            first_used = (each for each in fits if each.folder.name in build.made_from and each.is_found())
            kept |= {each.folder.name for each in (fits[-1], *first_used)}
    knowledge = {outputs[name].recipe.inputs.get("knowledge") for name in kept}
    knowledge |= {RunFolder(outputs[run].folder).card.knowledge for run in runs}
    kept |= {each.folder.name for wanted in knowledge if wanted for each in knowledge_outputs(wanted, oldest_first)}

    found = [each for each in oldest_first if each.is_found()]
    preparing = (each for each in found if not isinstance(each.details, Trained | Derived))
    kept |= {each.folder.name for each in preparing if is_unfinished(each.finished)}
    own = {outputs[run].details.run for run in runs}
    last_drafts = {each.details.run: each for each in found if isinstance(each.details, Drafted)}.values()
    last_of_kind = {
        digest(each.recipe.stage, each.recipe.settings, each.made_from, each.recipe.inputs.get("splits")): each
        for each in found
    }
    for each in found:
        if isinstance(each.details, Drafted):  # a kept run's last drafts spare it drafting every photo again
            is_current = any(_is_drafted_on(each, build) for build in builds) and kept.issuperset(each.made_from)
            stays = is_current or (each.details.trained in own and each in last_drafts)
        else:
            stays = isinstance(each.details, Derived) and kept.issuperset(each.made_from)
            stays = stays and each in last_of_kind.values()
        kept |= {each.folder.name} if stays else set()
    return kept


@dataclass(frozen=True)
class Items:
    """The items that some outputs refer to."""

    data: DataDir
    outputs: Collection[Output]

    def check(self) -> None:
        """Stop if a list of keys cannot be trusted."""
        for output in self.outputs:
            lists = {
                path: checksum
                for path, checksum in checksums(output).items()
                if path.suffix == ".keys" or (list(output.stores) == [PHOTOS] and path.suffix == ".parquet")
            }
            for found in damage(lists):
                raise doubt(f"{found.path} is damaged or missing")

    def keys(self, *, receipts: bool = True) -> Keys:
        """The first release did not list a stage's receipts, so they are looked for if `receipts` are wanted."""
        found = defaultdict(list)
        for output in self.outputs:
            for kind, store, keys in (listed := list(read_keys(output.folder))):
                found[kind, store].append(keys)
            if list(output.stores) == [PHOTOS] and not listed:
                photos = key_array(key for (key,) in DOWNLOADS.values(output.folder, "download_key") if key)
                others = wanted_receipts(self.data.store(PHOTOS, output.stores[PHOTOS]), photos) if receipts else ()
                found[PHOTOS, output.stores[PHOTOS]] += [photos, key_array(others)]
        return defaultdict(
            lambda: np.zeros(0, KEY), {at: np.unique(np.concatenate(keys)) for at, keys in found.items()}
        )

    def are_stored(self) -> bool:
        return all(self.data.store(*store).has(keys).all() for store, keys in self.keys(receipts=False).items())
