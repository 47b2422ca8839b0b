"""`current` and `runs/NAME`: links that show people what the catalog says. No command needs them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from warehouse.atomic import hidden_name, replacing
from warehouse.catalog import BUILDS, RUNS, Catalog
from warehouse.formats import DamagedFile
from warehouse.layout import DataDir
from warehouse.stages.manifest import MANIFEST, OWN_MANIFEST


def remove_folder(folder: Path) -> None:
    """It is renamed first, so that an interruption leaves nothing that looks like an output."""
    shutil.rmtree(folder.rename(hidden_name(folder)))


def _is_copy(data: DataDir, stage: str, path: Path) -> bool:
    """Whether copying has turned a link into a folder, and its original is still there."""
    with suppress(OSError, DamagedFile, KeyError):
        original = data.stages / stage / MANIFEST.read(path / OWN_MANIFEST)["folder"]
        return bool(not path.is_symlink() and (original / OWN_MANIFEST).exists())
    return False


def relink(data: DataDir, catalog: Catalog) -> None:
    named = catalog.runs | {name: each.folder for name, each in catalog.names.items()}
    wanted = {data.runs / name: data.stages / RUNS / folder for name, folder in named.items()}
    wanted |= {data.current: data.stages / BUILDS / catalog.current} if catalog.current else {}
    for path in (data.current, *data.runs.glob("[!.]*")):
        if _is_copy(data, BUILDS if path == data.current else RUNS, path):
            remove_folder(path)
        elif path.is_symlink() and path not in wanted and path.resolve().is_relative_to(data.stages):
            path.unlink()
    for path, target in wanted.items():
        if path.resolve() != target:
            with suppress(OSError), replacing(path) as temporary:  # a file system may have no links
                temporary.symlink_to(os.path.relpath(target, path.parent))
