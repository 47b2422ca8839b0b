"""Finding the pretrained weights that a setting names. If they cannot be found, no others are swapped in."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from pipeline.settings.features import RANDOM
from warehouse.errors import JoganicError

WEIGHTS_FILE = "model.safetensors"
TEXT_MODEL_FILES = ("config.json", "tokenizer.json", WEIGHTS_FILE)
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?")  # "facebook/bart-base@4f3d69f"
_FILE_ENDINGS = (".pth", ".pt", ".bin", ".safetensors")


def local_path(name: str) -> Path | None:
    path = Path(name).expanduser()
    return path if name and name != RANDOM and path.exists() else None


def is_single_file(name: str) -> bool:
    path = local_path(name)
    return path is not None and path.is_file()


def cached_revision(name: str) -> str | None:
    """Return the commit that this machine's cache has of a hub repository."""
    if name == RANDOM or local_path(name) or not _REPOSITORY.fullmatch(name):
        return None
    from huggingface_hub import try_to_load_from_cache

    repository, _, revision = name.partition("@")
    path = try_to_load_from_cache(repository, WEIGHTS_FILE, revision=revision or None)
    return Path(path).parent.name if isinstance(path, str) else None


def check_weights(name: str, flag: str) -> None:
    """Refuse a name that can only be a path, if nothing is there."""
    if local_path(name) is None and (not _REPOSITORY.fullmatch(name) or name.endswith(_FILE_ENDINGS)):
        raise JoganicError(f"{flag}: there is nothing at {Path(name).expanduser().resolve()}. Correct the path.")


def local_files(name: str) -> list[Path]:
    """Return the files of a model on disk, or none for a hub repository."""
    path = local_path(name)
    if path is None:
        return []
    return sorted(filter(Path.is_file, path.glob("[!.]*"))) if path.is_dir() else [path]


def _how_to_save(model: str) -> str:
    """Return advice for an older model, which may have only `pytorch_model.bin`. That is a pickle."""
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
