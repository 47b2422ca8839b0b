"""What a source format provides: a `recognise` function that returns a `Source`, whose reader yields entries."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from pathlib import Path

from pipeline.reading.files import PHOTO_SUFFIXES, InputFile
from pipeline.settings.source import DownloadSettings, SourceSettings
from warehouse.errors import JoganicError

NYT_API = "nyt-api"  # as --source, in place of a path
UNPUBLISHED = "not a published post"  # a reject's reason
SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_PART_NUMBER = re.compile(r"[\W_\d]{1,40}(of[\W\d]{1,40})?$")  # in "train-00000-of-00001"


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
    body_source: str | None = None  # from an API: `page`, or `abstract` if no page was served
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


Entries = Iterator[Entry | Unusable]


def in_split(entries: Iterable[Entry | Unusable], name: str) -> Entries:
    """If a list, sheet or file is named like `test` or `train-00001`, give that split to its entries without one."""
    split = SPLIT_NAMES.get(_PART_NUMBER.sub("", name.lower()))
    for entry in entries:
        yield replace(entry, split=split) if split and isinstance(entry, Entry) and not entry.split else entry


@dataclass(frozen=True, kw_only=True)
class ImportRequest:
    """What the user asked to import."""

    path: Path
    settings: SourceSettings
    download: DownloadSettings
    fetched: Path  # the cache folder for API replies and pages
    forgotten: Set[str] = frozenset()  # the digest of the id of each article that `joganic forget` has erased

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[InputFile]:
        """Return the file given, or the folder's files except photos, hidden files and office programs' locks."""
        if not self.path.is_dir():
            return [InputFile(self.path, self.settings.encoding)]
        paths = sorted(path for path in self.path.iterdir() if path.suffix.lower() not in PHOTO_SUFFIXES)
        visible = [path for path in paths if path.is_file() and not path.name.startswith((".", "~$"))]
        return [InputFile(path, self.settings.encoding) for path in visible]

    def matching(self, matches: Callable[[InputFile], bool]) -> list[InputFile]:
        """Return the files that are in a format. With `--format`, a single file is taken to be in it."""
        if self.settings.format and not self.path.is_dir():
            return self.files
        return [file for file in self.files if matches(file)]

    def only_file(self, matches: Callable[[InputFile], bool]) -> InputFile | None:
        """Return the one file that is in a format, if any. Several are an error, since the user must choose."""
        files = self.matching(matches)
        if len(files) > 1:
            raise self.several_sources_error([file.path for file in files])
        return files[0] if files else None

    def several_sources_error(self, paths: Sequence[Path]) -> JoganicError:
        names = ", ".join(path.name for path in paths[:5])
        return JoganicError(f"{self.path} holds several sources ({names}). Give one of them as --source.")

    @cached_property
    def images(self) -> Path | None:
        """Return the folder or tar archive given as `--images`, if any."""
        if not self.settings.images:
            return None
        path = Path(self.settings.images).expanduser().resolve()
        if not path.exists():
            raise JoganicError(f"--images {path} does not exist. Give the folder or tar archive of the photos.")
        return path


@dataclass(frozen=True, kw_only=True)
class Source:
    """A recognised source. Recognising is quick: only the start of each file is read until `read` is called."""

    files: Sequence[Path]  # Ingest runs again when one of these changes; a folder stands for the files in it
    root: Path  # the folder or tar archive under which relative image paths lie
    read: Callable[[], Iterable[Entry | Unusable]]
    columns: Mapping[str, str] = field(default_factory=dict)  # of a table: each field's column, filled in by `read`
    listed_folder: Path | None = None  # a folder whose file names, but not their contents, decide the records
    prepared: bool = False  # a benchmark, whose captions stay as its authors prepared them
    benchmark: str = ""  # the benchmark's name, if the paper reports results on it
    # `formats.recognise` fills in the rest.
    format: str = ""  # its name for --format
    plugin: str = ""  # the package and version that read it, unless it is built in
    fetched: Path = Path()  # where embedded photos are kept
    forgotten: Set[str] = frozenset()
    added: Path | None = None  # the folder of the captions that `joganic add` has put beside it
