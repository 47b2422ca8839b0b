"""Reads a source that is a TOML file, named `*.stories`, with a `[[photo]]` table for each record."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

from pipeline.plugin import Entry, ImportRequest, JoganicError, Source, Unusable

_FIELDS = {"id", "article_id", "split", "headline", "article", "image", "caption"}


def recognise(request: ImportRequest) -> Source | None:
    """With `--format`, only the format that it names is asked, so the suffix does not matter."""
    if request.path.suffix != ".stories" and not request.settings.format:
        return None
    return Source(files=[request.path], root=request.folder, read=lambda: _read(request.path))


def _read(path: Path) -> Iterator[Entry | Unusable]:
    try:
        photos = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("photo", [])
    except ValueError as error:
        raise JoganicError(f"{path} is not TOML in UTF-8 ({error}).") from None
    for number, photo in enumerate(photos, 1):
        if "article" in photo:
            known = {name: str(value) for name, value in photo.items() if name in _FIELDS}
            others = tuple((name, str(value)) for name, value in photo.items() if name not in _FIELDS)
            yield Entry(f"photo {number}", **known, extra=others)
        else:
            yield Unusable(f"photo {number}", "no article")
