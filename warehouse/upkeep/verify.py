"""Finding damaged files, and leaving the data directory so that the next build redoes just those."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from warehouse.formats import DamagedFile, Format
from warehouse.hashing import digest_file
from warehouse.items.keys import read_keys
from warehouse.items.store import LISTING
from warehouse.layout import PHOTOS, DataDir
from warehouse.stages.lease import join_lease, leave_lease, sole_lease
from warehouse.stages.manifest import MANIFEST, OWN_MANIFEST, Output, read_manifest
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.runs import RUN_CARD, RunFolder


@dataclass
class Findings:
    files: int = 0
    size: int = 0
    damaged: list[Path] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # stages that will run again


def verify(data: DataDir) -> Findings:
    """Check each shard and each run's weights, and delete what is damaged, with the manifests that refer to it."""
    checking = time.time_ns()
    join_lease(data.lease, checking)  # or shards that gc is merging would seem to be lost
    try:
        return _verify(data)
    finally:
        leave_lease(checking)


def _verify(data: DataDir) -> Findings:
    found, to_delete = Findings(), []
    for listing, shard in (pair for store in data.stores() for pair in store.shards()):
        if not _is_intact(shard, _checksum(listing), found):
            to_delete += [listing, shard]
    outputs: dict[Path, Output] = {}
    for path in data.stages.glob("*/*.json"):
        try:
            outputs[path] = read_manifest(path)
        except DamagedFile:
            found.damaged.append(path)
            to_delete.append(path)
    for path, output in outputs.items():
        run = RunFolder(output.folder)
        if run.card_path.exists() and not (
            _is_readable(RUN_CARD, run.card_path, found) and _is_intact(run.weights, output.digests["weights"], found)
        ):
            to_delete += [path, run.card_path]
            found.stale.append(output.recipe.stage)
    copies = {output.folder / OWN_MANIFEST: path for path, output in outputs.items()}
    for own in data.stages.glob(f"*/*-*/{OWN_MANIFEST}"):
        if not _is_readable(MANIFEST, own, found):
            if own in copies:
                MANIFEST.write(own, MANIFEST.read(copies[own]))
            else:
                to_delete.append(own)
    if to_delete:
        with sole_lease(data.lease):
            for path in to_delete:
                path.unlink(missing_ok=True)
    # Asked of every output, so that a shard that vanished together with its listing is noticed too.
    for path, output in outputs.items():
        if output.folder.exists() and not _has_its_items(data, output):
            path.unlink(missing_ok=True)
            found.stale.append(output.recipe.stage)
    return found


def _checksum(listing: Path) -> str:
    try:
        return str(LISTING.read(listing)["checksum"])
    except DamagedFile:
        return ""


def _is_readable(kind: Format, document: Path, found: Findings) -> bool:
    try:
        kind.read(document)
    except DamagedFile:
        found.damaged.append(document)
        return False
    return True


def _is_intact(path: Path, checksum: str, found: Findings) -> bool:
    found.files += 1
    if path.exists():
        found.size += path.stat().st_size
        if digest_file(path) == checksum:
            return True
    found.damaged.append(path)
    return False


def _has_its_items(data: DataDir, output: Output) -> bool:
    if list(output.stores) == [PHOTOS]:
        photos = data.store(PHOTOS, output.stores[PHOTOS])
        return all(row.download_key in photos for row in DOWNLOADS.read(output.folder) if row.download_key)
    return all(data.store(kind, store).has(keys).all() for kind, store, keys in read_keys(output.folder))
