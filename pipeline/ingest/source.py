"""What a source format provides: a `recognise` function that returns a `Source`, whose reader yields entries."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.reading.clean import SPLIT_NAMES
from pipeline.reading.head import FileHead, file_heads
from pipeline.settings.download import DownloadSettings
from pipeline.settings.source import SourceSettings
from warehouse.errors import JoganicError

if TYPE_CHECKING:
    from pipeline.reading.columns import Columns


@dataclass(frozen=True, slots=True)
class Entry:
    """One photo or caption as the source gives it. Ingest derives the missing fields."""

    location_in_source: str  # such as "line 12"
    _: KW_ONLY
    article: str | None  # the body
    id: str | None = None
    article_id: str | None = None
    split: str | None = None
    date: str | None = None
    url: str | None = None
    headline: str | None = None
    image: str | bytes | None = None  # a path or URL, or the photo itself
    position: int | None = None  # lines of `article` before the photo
    caption: str | None = None
    credit: str | None = None
    body_source: str | None = None
    who: str | None = None
    when: str | None = None
    where: str | None = None
    extra: tuple[tuple[str, str], ...] = ()  # the source's other columns, as (name, text) pairs
    notices: tuple[tuple[str, str], ...] = ()  # (kind, detail) pairs
    markdown_in: Path | None = None  # the folder of the Markdown file that `article` is from


@dataclass(frozen=True, slots=True)
class Unusable:
    """A record that cannot be imported. It becomes a row of `rejects`."""

    location_in_source: str
    reason: str
    detail: str | None = None
    id: str | None = None
    article_id: str | None = None


CUT_OFF, TOO_LARGE = "cut off", "record too large"  # reasons that Ingest acts on
Entries = Iterator[Entry | Unusable]


def in_split(entries: Iterable[Entry | Unusable], part: str) -> Entries:
    """If a list, sheet or file is named like `test` or `train-00001`, give that split to its entries without one."""
    split = SPLIT_NAMES.get(re.sub(r"[\W_\d]{1,40}(of[\W\d]{1,40})?$", "", part.lower()))
    for entry in entries:
        yield replace(entry, split=split) if split and isinstance(entry, Entry) and not entry.split else entry


@dataclass(frozen=True, kw_only=True)
class ImportRequest:
    """What the user asked to import."""

    path: Path
    settings: SourceSettings
    download: DownloadSettings
    fetched: Path  # the cache folder for API replies and pages

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[FileHead]:
        """The file given, or those at the top of the folder given."""
        return file_heads(self.path) if self.path.is_dir() else [FileHead(self.path)]

    def only_file(self, matches: Callable[[FileHead], bool]) -> FileHead | None:
        """The only file that `matches`, or None. Several matches are an error, since the user must choose."""
        found = [file for file in self.files if matches(file)]
        if len(found) > 1:
            raise self.several_sources_error([file.path for file in found])
        return found[0] if found else None

    def several_sources_error(self, files: Sequence[Path]) -> JoganicError:
        names = ", ".join(file.name for file in files[:5])
        return JoganicError(f"{self.path} holds several sources ({names}). Give one of them as --source.")

    @cached_property
    def images(self) -> Path | None:
        """The folder or archive given as `--images`, if any."""
        if not self.settings.images:
            return None
        path = Path(self.settings.images).expanduser().resolve()
        if not path.exists():
            raise JoganicError(f"--images {path} does not exist. Give the folder or tar archive of the photos.")
        return path

    def benchmark_photos(self, *other_folders: Path) -> Path | None:
        """The folder or archive of photos that comes with GoodNews or NYTimes800k, originals first."""
        candidates = (
            folder / (name + suffix)
            for folder in (self.folder, *other_folders)
            for name in ("images", "images_processed", "resized")
            for suffix in ("", ".tar", ".tar.gz", ".tgz")
        )
        return self.images or next((path for path in candidates if path.is_file() or any(path.glob("[!.]*"))), None)


@dataclass(frozen=True, kw_only=True)
class Source:
    """A recognised source. Recognising is quick: only the start of each file is read until `read` is called."""

    format: str
    files: Sequence[Path]  # Ingest runs again when one of these changes; a folder stands for the files in it
    root: Path  # the folder or tar archive under which relative image paths lie
    read: Callable[[], Iterable[Entry | Unusable]]
    columns: "Columns | None" = None  # of a table
    listed_folder: Path | None = None  # a folder whose file names, but not their contents, decide the records
    fetched: Path = Path()  # where embedded photos are kept
    added: Path | None = None  # what `joganic add` has put beside it, as JSON Lines
    prepared: bool = False  # a benchmark, whose captions stay as its authors prepared them
    benchmark: str = ""  # the benchmark's name, if the paper reports results on it
    plugin: str = ""  # the package and version that read it, unless it is built in
