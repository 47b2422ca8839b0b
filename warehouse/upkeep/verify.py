"""Finding damaged files, and leaving the data directory so that the next build redoes just those."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from warehouse.atomic import DamagedFile, read_document, write_document
from warehouse.hashing import digest_file
from warehouse.items.keys import read_keys
from warehouse.layout import PHOTOS, DataDir
from warehouse.stages.lease import join_lease, leave_lease, sole_lease
from warehouse.stages.manifest import OWN_MANIFEST, Output, read_manifest
from warehouse.tables.records import DOWNLOADS
from warehouse.trained.runs import RunFolder


@dataclass
class Findings:
    files: int = 0
    size: int = 0
    damaged: list[Path] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)  # stages that will run again


def verify(data: DataDir) -> Findings:
    """Check each shard and each run's weights, and delete what is damaged, with the manifests that vouch for it."""
    checking = time.time_ns()
    join_lease(data.lease, checking)  # or shards that gc is merging would seem to be lost
    try:
        return _verify(data)
    finally:
        leave_lease(checking)


def _verify(data: DataDir) -> Findings:
    found, doomed = Findings(), []
    for listing, shard in _shards(data):
        if not _is_intact(shard, _checksum(listing), found):
            doomed += [listing, shard]
    outputs: dict[Path, Output] = {}
    for path in data.stages.glob("*/*.json"):
        try:
            outputs[path] = read_manifest(path)
        except DamagedFile:
            found.damaged.append(path)
            doomed.append(path)
    for path, output in outputs.items():
        run = RunFolder(output.folder)
        if run.card.exists() and not (
            _is_readable(run.card, found) and _is_intact(run.weights, output.digests["weights"], found)
        ):
            doomed += [path, run.card]
            found.stale.append(output.recipe.stage)
    copies = {output.folder / OWN_MANIFEST: path for path, output in outputs.items()}
    for own in data.stages.glob(f"*/*-*/{OWN_MANIFEST}"):
        if not _is_readable(own, found):
            if own in copies:
                write_document(own, read_document(copies[own]))
            else:
                doomed.append(own)
    if doomed:
        with sole_lease(data.lease):
            for path in doomed:
                path.unlink(missing_ok=True)
    # Asked of every output, so that a shard that vanished together with its listing is noticed too.
    for path, output in outputs.items():
        if output.folder.exists() and not _has_its_items(data, output):
            path.unlink(missing_ok=True)
            found.stale.append(output.recipe.stage)
    return found


def _shards(data: DataDir) -> Iterator[tuple[Path, Path]]:
    for store in data.stores():
        yield from store.shards()


def _checksum(listing: Path) -> str:
    try:
        content = read_document(listing)
    except DamagedFile:
        return ""
    return str(content["checksum"])


def _is_readable(document: Path, found: Findings) -> bool:
    try:
        read_document(document)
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
