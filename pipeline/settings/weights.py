"""Finding and loading the pretrained weights that a setting names. If they are missing, no others are swapped in.

A `name` is the setting's value: a path, a hub repository with an optional `@revision`, or `random`.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.settings.features import RANDOM
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes, digest_file, stamp

WEIGHTS_FILE = "model.safetensors"
TEXT_MODEL_FILES = ("config.json", "tokenizer.json", WEIGHTS_FILE)
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?")  # "facebook/bart-base@4f3d69f"
LARGE_FILE_BYTES = 10**7  # What is computed from a smaller file is not worth remembering.
_FILE_ENDINGS = (".pth", ".pt", ".bin", ".safetensors")


def local_path(name: str) -> Path | None:
    path = Path(name).expanduser()
    return path if name and name != RANDOM and path.exists() else None


def is_single_file(name: str) -> bool:
    path = local_path(name)
    return path is not None and path.is_file()


def cached_revision(name: str) -> str | None:
    """Return the commit that this machine's cache has of a hub repository, or None."""
    if name == RANDOM or local_path(name) or not _REPOSITORY.fullmatch(name):
        return None
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    path = try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision or None)
    return Path(path).parent.name if isinstance(path, str) else None


def needs_download(name: str) -> bool:
    """Return whether a setting names a hub repository whose weights this machine lacks."""
    if name == RANDOM or local_path(name) or name.startswith("IMAGENET") or name.endswith(_FILE_ENDINGS):
        return False  # "IMAGENET1K_V1" is torchvision's, and not on the hub.
    return bool(_REPOSITORY.fullmatch(name)) and not cached_revision(name)


def download_size(names: Iterable[str]) -> int | None:
    """Return the bytes of these repositories' weights, which are nearly all of a download, or None if the hub fails."""
    import httpx
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    total = 0
    for name in names:
        repository, _, revision = name.partition("@")
        try:
            size = get_hf_file_metadata(hf_hub_url(repository, WEIGHTS_FILE, revision=revision or None)).size
        except (OSError, ValueError, httpx.HTTPError):
            return None  # The download will name the cause.
        if size is None:
            return None
        total += size
    return total


def check_weights(name: str, flag: str) -> None:
    """Raise if the name cannot be that of a hub repository, and no such path exists."""
    if local_path(name) is None and (not _REPOSITORY.fullmatch(name) or name.endswith(_FILE_ENDINGS)):
        raise JoganicError(f"{flag}: there is nothing at {Path(name).expanduser().resolve()}. Correct the path.")


def local_files(name: str) -> list[Path]:
    """Return the files of a model on disk, or none for a hub repository."""
    path = local_path(name)
    if path is None:
        return []
    return sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]


def _how_to_save(model: str) -> str:
    """Return advice for a model that lacks a file. It may have only a pickle, which could run code if loaded."""
    code = (
        "import sys, transformers as t; "
        "[each.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2]) for each in (t.AutoModel, t.AutoProcessor)]"
    )
    return f"If you trust it, convert it with `{shlex.join(['python', '-c', code, model, 'FOLDER'])}`, and give FOLDER."


def model_folder(name: str, files: tuple[str, ...], flag: str) -> Path:
    """Return the folder with these files of a local or hub model. The hub is asked only if its cache lacks one."""
    folder = local_path(name)
    if folder is not None:
        if missing := [file for file in files if not (folder / file).exists()]:
            raise JoganicError(f"{flag}: {folder} lacks {', '.join(missing)}. {_how_to_save(str(folder))}")
        return folder
    import httpx
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    repository, _, revision = name.partition("@")
    try:
        cached = [try_to_load_from_cache(repository, file, revision=revision or None) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        downloaded = [hf_hub_download(repository, file, revision=revision or None) for file in files]
        return Path(downloaded[-1]).parent
    except RemoteEntryNotFoundError:
        raise JoganicError(f"{flag}: {name} lacks one of {', '.join(files)}. {_how_to_save(repository)}") from None
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise JoganicError(
            f"{flag}: could not download {name!r} ({str(error).splitlines()[0]}). Check the name, or run "
            f"`hf download {repository} --local-dir FOLDER` on a connected machine and give that folder."
        ) from error


def model_config(name: str, flag: str) -> dict[str, Any]:
    """Return a model's config.json, which gives its size without the download of its weights."""
    return dict(json.loads((model_folder(name, ("config.json",), flag) / "config.json").read_text()))


def model_files(name: str, files: tuple[str, ...], flag: str) -> list[Path]:
    """Return these files of a model. A setting may also name one file of weights, or `random`, which has none."""
    if name == RANDOM:
        return []
    if is_single_file(name):
        return local_files(name)
    folder = model_folder(name, files, flag)
    return [folder / file for file in files]


def load_pretrained(model_class: Any, folder: Path, flag: str, dtype: Any = "float32") -> Any:
    """Return a model of transformers. The file may also hold weights that this class does not use.

    The library would fill in missing weights at random, with a warning among many others. Here that is an error.
    """
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        model, report = model_class.from_pretrained(folder, output_loading_info=True, dtype=dtype)
    finally:
        logging.set_verbosity(verbosity)
    if missing := [name for name in report["missing_keys"] if "pooler" not in name]:  # No feature uses the pooler.
        raise JoganicError(f"{folder / WEIGHTS_FILE} lacks {min(missing)}. Give {flag} a whole model.")
    return model


def remembered(weights: Path, question: str, compute: Callable[[], bytes]) -> bytes:
    """Return `compute()`, which answers a `question` about a file of weights, or the answer of an earlier process.

    Answers are kept in the user's cache folder until the weights change or move. A checksum precedes each in its file.
    """
    if weights.stat().st_size < LARGE_FILE_BYTES:
        return compute()
    cache_home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(cache_home, "joganic", digest(weights.resolve(), stamp(weights), question))
    with suppress(OSError):
        checksum, _, answer = path.read_bytes().partition(b"\n")
        if checksum == digest_bytes(answer).encode():
            return answer
    answer = compute()
    with suppress(OSError), replacing(path) as temporary:  # Without a cache folder, every process computes it.
        temporary.write_bytes(digest_bytes(answer).encode() + b"\n" + answer)
    return answer


def weights_digest(path: Path) -> str:
    """Return the digest of a model's file. Reading a large one takes seconds, so that is done only once."""
    return remembered(path, "digest", lambda: digest_file(path).encode()).decode()
