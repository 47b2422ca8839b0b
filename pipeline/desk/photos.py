"""Finds the stories and photos that an editor hands over, and reads each photo for drafting and for the page."""

import io
import logging
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import PIL
from PIL import Image

from pipeline.photos.metadata import Metadata
from pipeline.photos.originals import Original, is_raw, read_original
from pipeline.photos.prepare import BadPhoto, full_size_jpeg
from pipeline.reading.files import PHOTO_SUFFIXES
from pipeline.runtime.progress import progress
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import digest, digest_bytes

log = logging.getLogger(__name__)
MAX_PHOTOS = 500
_STORY_SUFFIXES = {".txt", ".md", ".markdown", ".docx", ".html", ".htm", ".mht", ".mhtml"}
_PREVIEW_SIDE = 720
_THUMBNAIL_SIZE = (16, 16)


class DeskPhoto(NamedTuple):
    """A photo that was handed over. One that cannot be used has only its path and a `reason`."""

    path: Path
    reason: str | None = None
    picture: str = ""  # the key of its pixels
    metadata: Metadata = Metadata()
    jpeg: bytes = b""  # as a build would store it
    thumbnail: bytes = b""  # a few grey pixels, by which a re-toned version is recognised
    preview: bytes = b""  # for the page
    full_size: Path | None = None  # a copy that a browser can show, if the photo is larger than its preview


def is_photo(path: Path) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES or is_raw(path)


def _listed(folder: Path) -> list[Path]:
    """Return what is in a folder, without hidden files, Word's lock files or sidecars."""
    paths = [path for path in folder.iterdir() if not path.name.startswith((".", "~$"))]
    return sorted(path for path in paths if path.suffix.lower() != ".xmp")


def _log_names(message: str, folder: Path, paths: list[Path]) -> None:
    if paths:
        more = ", …" if len(paths) > 10 else ""
        log.warning("%s in %s: %s%s", message, folder, ", ".join(path.name for path in paths[:10]), more)


def _photos_in(folder: Path) -> list[Path]:
    """Return the photos at the top of a folder, by name. Of a RAW+JPEG pair, return the JPEG."""
    paths = _listed(folder)
    developed_stems = {path.stem for path in paths if path.suffix.lower() in PHOTO_SUFFIXES}
    raw_twins = [path for path in paths if is_raw(path) and path.stem in developed_stems]
    others = [path for path in paths if not is_photo(path) and path.suffix.lower() not in _STORY_SUFFIXES]
    _log_names("Passed over for the photo of the same name", folder, raw_twins)
    _log_names("Not taken for photos", folder, others)
    return [path for path in paths if is_photo(path) and path not in raw_twins]


def photo_paths(given: Iterable[str | os.PathLike[str]]) -> list[Path]:
    """Return the full path of each photo once, in the order given. A folder stands for the photos in it."""
    paths: list[Path] = []
    for name in given:
        path = Path(os.path.abspath(Path(name).expanduser()))  # noqa: PTH100  # A link keeps its own name.
        if path.is_dir():
            paths += _photos_in(path)
        elif path.suffix.lower() != ".xmp":  # A shell's * brings the sidecars along.
            paths.append(path)
    paths = list(dict.fromkeys(paths))
    if not paths:
        raise JoganicError("No photo was found. Give photos, or the folder that they are in.")
    if len(paths) > MAX_PHOTOS:
        raise JoganicError(f"One story takes at most {MAX_PHOTOS} photos, not {len(paths):,}. Give a selection.")
    return paths


def story_folders(folder: Path, out: Path) -> list[Path]:
    """Return the folders in a folder of stories, other than the one that the desk writes to."""
    paths = _listed(folder)
    folders = [path for path in paths if path.is_dir() and not out.resolve().is_relative_to(path.resolve())]
    if not folders:
        raise JoganicError(f"{folder} holds no folders. Give each story a folder with its text and its photos.")
    strays = [path for path in paths if path.is_file() and folder / path.stem not in folders]
    _log_names("Not in any story's folder", folder, strays)
    return folders


def story_and_photos(folder: Path) -> tuple[Path, list[Path]]:
    """Return the story that is in a folder, or beside it under its name, and the folders that hold its photos."""
    inside = _listed(folder)
    beside = [path for path in _listed(folder.parent) if path.stem == folder.name]
    for paths in (inside, beside):
        stories = [path for path in paths if path.suffix.lower() in _STORY_SUFFIXES and path.is_file()]
        if len(stories) > 1:
            raise JoganicError(f"{stories[0].name} and {stories[1].name} may both be the story. Move one away.")
        if stories:
            page_files = folder / f"{stories[0].stem}_files"  # A saved web page keeps its logos and icons there.
            return stories[0], [folder, *(path for path in inside if path.is_dir() and path != page_files)]
    raise JoganicError(f"{folder} has no story. Put it there as text, Markdown, .docx or a saved web page.")


def read_photos(paths: Sequence[Path], side: int, cache: Path) -> list[DeskPhoto]:
    """Read a story's photos. What is made of their pixels is kept in `cache`, so that none is decoded twice."""
    used: set[Path] = set()
    photos = []
    with progress("Reading photos", len(paths), "photos") as advance:
        for path in paths:
            try:
                photos.append(_read_photo(read_original(path), side, cache, used))
            except BadPhoto as error:
                photos.append(DeskPhoto(path, str(error)))
            advance(1)
    for unused in set(cache.glob("*")) - used:
        unused.unlink()
    return photos


def _read_photo(original: Original, side: int, cache: Path, used: set[Path]) -> DeskPhoto:
    key = digest(digest_bytes(original.content), original.tags.orientation, side, PIL.__version__)

    def cached(name: str, make: Callable[[], bytes]) -> Path:
        path = cache / f"{key}-{name}"
        if not path.exists():
            content = make()
            with replacing(path) as temporary:
                temporary.write_bytes(content)
        used.add(path)
        return path

    jpeg = cached("small.jpg", lambda: original.jpeg(side)).read_bytes()
    picture = cached("key.txt", lambda: original.picture().encode()).read_text()
    preview = cached("preview.jpg", lambda: _preview(original)).read_bytes()
    image = Image.open(io.BytesIO(preview))
    full_size = None
    if max(original.tags.size) > max(image.size):
        # The page does not link to the original, which may be a raw file, or be replaced by another picture.
        full_size = cached("full.jpg", lambda: full_size_jpeg(original.content, original.tags, {}))
    thumbnail = image.convert("L").resize(_THUMBNAIL_SIZE, Image.Resampling.BOX).tobytes()
    return DeskPhoto(original.path, None, picture, original.metadata, jpeg, thumbnail, preview, full_size)


def _preview(original: Original) -> bytes:
    image = Image.open(io.BytesIO(original.jpeg(_PREVIEW_SIDE)))
    image.thumbnail((2 * _PREVIEW_SIDE, 2 * _PREVIEW_SIDE))
    file = io.BytesIO()
    image.save(file, "JPEG", quality=75)
    return file.getvalue()
