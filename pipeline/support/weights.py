"""Finding pretrained weights. What cannot be had is an error: other weights are never swapped in."""

import re
from pathlib import Path

from pipeline.settings.features import local_path
from warehouse.errors import JoganicError
from warehouse.hashing import digest, stamp

WEIGHTS_FILE = "model.safetensors"
TEXT_MODEL_FILES = ("config.json", "tokenizer.json", WEIGHTS_FILE)
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_ENDINGS = (".pth", ".pt", ".bin", ".safetensors")


def check_weights(name: str, flag: str) -> None:
    if local_path(name) is None and (not _REPOSITORY.fullmatch(name) or name.endswith(_FILE_ENDINGS)):
        raise JoganicError(f"{flag}: there is nothing at {Path(name).expanduser().resolve()}. Correct the path.")


def weights_stamp(name: str) -> str:
    """Changes when local weights are replaced."""
    if (path := local_path(name)) is None:
        return ""
    return digest([stamp(file) for file in (sorted(path.iterdir()) if path.is_dir() else [path])])


def model_folder(name: str, files: tuple[str, ...], flag: str) -> Path:
    """The folder that has these files of a local or hub model. The hub is asked only for what its cache lacks."""
    if (folder := local_path(name)) is not None:
        if missing := [file for file in files if not (folder / file).exists()]:
            raise JoganicError(f"{flag}: {folder} lacks {', '.join(missing)}. Give a folder made by `save_pretrained`.")
        return folder
    import httpx
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(name, file) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return [Path(hf_hub_download(name, file)) for file in files][-1].parent
    except (OSError, ValueError, httpx.HTTPError) as error:
        raise JoganicError(
            f"{flag}: could not download {name!r} ({str(error).splitlines()[0]}). Check the name, or run "
            f"`hf download {name} --local-dir FOLDER` on a connected machine and give that folder."
        ) from error
