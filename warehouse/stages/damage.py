"""Whether an output's files are as they were written."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from warehouse.errors import JoganicError
from warehouse.formats import DamagedFile, parsing
from warehouse.hashing import digest_file
from warehouse.layout import PHOTOS
from warehouse.stages.manifest import OWN_MANIFEST, UNCHECKED, Build, Output, Trained, read_manifest
from warehouse.tables.records import ARTICLES, DOWNLOADS, NOTICES, RECORDS, REJECTS
from warehouse.tables.schemas import BUILD_TABLES, RUNS
from warehouse.tables.table import check_part
from warehouse.trained.runs import RunFolder

_TABLES = {"Ingest": (RECORDS, ARTICLES, REJECTS, NOTICES), "BuildFeatures": BUILD_TABLES, "TrainDecoder": (RUNS,)}


def _check_by_kind(path: Path) -> None:
    """For a file that has no checksum: one of the first release, or of an export."""
    import numpy as np
    from safetensors import SafetensorError, safe_open

    from warehouse.items.keys import KEY

    checks: dict[str, Callable[[], object]] = {
        ".parquet": lambda: check_part(path),
        ".json": lambda: json.loads(path.read_bytes()),
        ".keys": lambda: np.frombuffer(path.read_bytes(), KEY),
        ".npy": lambda: np.load(path, "r"),
        ".safetensors": lambda: safe_open(path, "np"),
    }
    try:
        with parsing(path):
            checks.get(path.suffix, lambda: None)()
    except (SafetensorError, EOFError) as error:
        raise DamagedFile(path, error) from None


def checksums(output: Output) -> dict[Path, str | None]:
    """The files that it must have, each with its checksum if that is known."""
    from warehouse.items.keys import keys_path

    if output.files:
        return {output.folder / name: checksum for name, (_, checksum) in output.files.items()}
    folder, run, wanted = output.folder, RunFolder(output.folder), dict[Path, str | None]()
    for table in _TABLES.get(output.recipe.stage, ()):
        wanted |= dict.fromkeys(table.parts(folder) or [table.path(folder)])
    for kind, store in () if isinstance(output.details, Build) else output.stores.items():
        wanted[DOWNLOADS.path(folder) if kind == PHOTOS else keys_path(folder, kind, store)] = None
    if isinstance(output.details, Trained):
        wanted |= {run.card_path: None, run.tokenizer: None, run.weights: output.digests["weights"]}
    return dict.fromkeys(_files(folder)) | wanted


def _files(folder: Path) -> list[Path]:
    paths = (path for path in folder.rglob("[!.]*") if path.is_file())
    return sorted(path for path in paths if path.relative_to(folder).parts[0] != UNCHECKED)


def damage(files: dict[Path, str | None]) -> Iterator[DamagedFile]:
    for path, checksum in files.items():
        try:
            if not path.is_file():
                raise DamagedFile(path, "it is missing")
            if checksum is None:
                _check_by_kind(path)
            elif digest_file(path) != checksum:
                raise DamagedFile(path, "its checksum has changed")
        except DamagedFile as error:
            yield error


def folder_damage(folder: Path) -> Iterator[DamagedFile]:
    """Of an output or an export."""
    own = folder / OWN_MANIFEST
    return damage(checksums(read_manifest(own)) if own.exists() else dict.fromkeys(_files(folder)))


@contextmanager
def blaming_damage(folders: Callable[[], Iterable[Path]]) -> Iterator[None]:
    """Where a library fails, check the outputs or exports that were read, and name a damaged file if there is one."""
    try:
        yield
    except JoganicError:
        raise
    except Exception as error:
        for folder in folders():
            for found in folder_damage(folder):
                raise found from error
        raise
