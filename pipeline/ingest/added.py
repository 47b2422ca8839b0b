"""Reads the checked captions that `joganic add` keeps in `added/`, beside an archive's own files.

Each line of `added/*.jsonl` is a row in the native format. One with the id of a record of the archive corrects that
record, and its `replaces_caption` is the caption that the archive had then. Any other line is a new photo.
"""

import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.ingest.columns import Columns
from pipeline.ingest.normalise import Usable, records_of
from pipeline.ingest.source import UNPUBLISHED, Source, Unusable
from pipeline.reading.clean import one_line, storable
from pipeline.reading.files import InputFile
from pipeline.reading.json_files import json_lines, text_at
from pipeline.settings.source import SourceSettings

FOLDER = "added"
_NOT_COLUMNS = ("picture_key", "replaces_caption")
_STORY_FIELDS = ("article_id", "article_key", "headline", "position", "split")


def added_folder(source: Path) -> Path:
    """Return where the captions added to a source's file or folder are kept."""
    return (source.parent if source.is_file() else source) / FOLDER


def added_files(folder: Path | None) -> list[Path]:
    """Return the folder's files of captions. `records.jsonl` is last, since it is the one that `add` writes to."""
    paths = folder.glob("[!.]*.jsonl") if folder else ()
    return sorted(paths, key=lambda path: (path.name == "records.jsonl", path.name))


class AddedCaptions:
    """The lines of a source's `added/`, by id. Of two with the same id, the later counts."""

    def __init__(self, source: Source, settings: SourceSettings) -> None:
        self._source = source
        self._settings = settings
        self._columns = Columns(mapping="")
        self._lines: dict[str, tuple[str, dict[str, Any]]] = {}
        self._unreadable = []
        for path in added_files(source.added):
            for line in json_lines(InputFile(path)):
                location = f"line {line.number} of {FOLDER}/{path.name}"
                if isinstance(line.value, dict):
                    self._lines[storable(text_at(line.value, "id")) or location] = location, line.value
                else:
                    self._unreadable.append(Unusable(location, "not a JSON object", line.text[:80]))

    def __len__(self) -> int:
        return len(self._lines)

    def joined_to(self, archive: Iterable[Usable | Unusable]) -> Iterator[Usable | Unusable]:
        """Yield the archive's records, corrected, and then the added ones that correct none of them."""
        corrected = set()
        unpublished_articles = set()
        for result in archive:
            if isinstance(result, Usable) and result.record.sample_id in self._lines:
                corrected.add(result.record.sample_id)
                yield from self._corrected(result)
                continue
            if isinstance(result, Unusable) and result.reason == UNPUBLISHED:
                unpublished_articles.add(result.article_id)
            yield result
        for sample_id, (location, line) in self._lines.items():
            if sample_id in corrected:
                continue
            added = self._record_or_reject(location, line)
            if isinstance(added, Usable) and added.record.article_id in unpublished_articles:
                added = Unusable(location, UNPUBLISHED, "in the archive", article_id=added.record.article_id)
            if isinstance(added, Usable) and "replaces_caption" in line:
                added.notices.append(("added caption's record has left the archive", "it is still read"))
            yield added
        yield from self._unreadable

    def _corrected(self, archived: Usable) -> list[Usable | Unusable]:
        """Return a record with its added caption. Whatever the archive has changed since then wins, with a notice."""
        location, line = self._lines[archived.record.sample_id]
        added = self._record_or_reject(location, line)
        if isinstance(added, Unusable):
            return [archived, replace(added, id=None)]  # The reject is named by its line, since the record is kept.
        caption = archived.record.caption
        if caption == added.record.caption:
            return [archived]
        if "replaces_caption" in line and caption != one_line(text_at(line, "replaces_caption")):
            archived.notices.append(("caption changed since one was added", "the archive's is used"))
            return [archived]
        if "replaces_caption" not in line and caption:
            added.notices.append(("added caption hides the archive's", caption))
        if archived.text != added.text:
            added.notices.append(("article changed since its caption was added", "the archive's is used"))
        story = {name: getattr(archived.record, name) for name in _STORY_FIELDS}
        return [added._replace(record=replace(added.record, **story), text=archived.text)]

    def _record_or_reject(self, location: str, line: dict[str, Any]) -> Usable | Unusable:
        row = {name: value for name, value in line.items() if name not in _NOT_COLUMNS}
        row["image"] = self._photo(text_at(line, "image"))
        entry = next(self._columns.entries(row, location))
        if isinstance(entry, Unusable):
            return entry
        return records_of(entry, self._settings, self._source.root, prepared=False)[0]

    def _photo(self, image: str | None) -> str | bytes | None:
        """Return the content of a photo in `added/`, if `--images` points to where its path would not be found."""
        if image and self._source.added and posixpath.normpath(image).startswith(f"{FOLDER}/"):
            copy = self._source.added.parent / image
            if copy.is_file() and not copy.is_symlink() and not (self._source.root / image).is_file():
                return copy.read_bytes()
        return image
