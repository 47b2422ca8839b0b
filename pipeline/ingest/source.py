"""What a source format provides: a `recognise` function that returns a `Source`, whose reader yields entries."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pipeline.ingest.clean import SPLIT_NAMES
from pipeline.settings.download import DownloadSettings
from pipeline.settings.source import SourceSettings
from pipeline.support.files.peek import Peek, peek_into
from warehouse.errors import JoganicError


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One photo or caption as its source has it. Ingest derives whatever is missing."""

    location_in_source: str  # where it stands in the source, such as "line 12"
    article: str | None  # the body
    id: str | None = None
    article_id: str | None = None
    split: str | None = None
    date: str | None = None
    url: str | None = None
    headline: str | None = None
    image: str | None = None
    position: int | None = None  # lines of `article` before the photo
    caption: str | None = None
    credit: str | None = None
    body_source: str | None = None
    who: str | None = None
    when: str | None = None
    where: str | None = None
    notices: tuple[tuple[str, str], ...] = ()  # each a kind and its detail


@dataclass(frozen=True, kw_only=True, slots=True)
class Unusable:
    """A record that its reader could not make sense of."""

    location_in_source: str
    reason: str
    detail: str | None = None
    id: str | None = None
    article_id: str | None = None


def in_split(entries: Iterable[Entry | Unusable], part: str) -> Iterator[Entry | Unusable]:
    """A list, sheet or file named like `test` or `train-00001` gives the split of entries that have none."""
    split = SPLIT_NAMES.get(re.sub(r"[\W_\d]+(of[\W\d]+)?$", "", part.lower()))
    for entry in entries:
        yield replace(entry, split=split) if split and isinstance(entry, Entry) and not entry.split else entry


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to import."""

    path: Path
    settings: SourceSettings
    download: DownloadSettings
    fetched: Path  # where a source that uses the network keeps what it got

    @property
    def folder(self) -> Path:
        return self.path if self.path.is_dir() else self.path.parent

    @cached_property
    def files(self) -> list[Peek]:
        """The file given, or those at the top of the folder given."""
        return peek_into(self.path) if self.path.is_dir() else [Peek(self.path)]

    def one(self, matches: Callable[[Peek], bool]) -> Peek | None:
        """The file that `matches`. Choosing among several is left to the user."""
        found = [file for file in self.files if matches(file)]
        if len(found) > 1:
            raise self.several([file.path for file in found])
        return found[0] if found else None

    def several(self, files: Sequence[Path]) -> JoganicError:
        names = ", ".join(file.name for file in files[:5])
        return JoganicError(f"{self.path} holds several sources ({names}). Give one of them as --source.")

    @cached_property
    def images(self) -> Path | None:
        """What `--images` names."""
        if not self.settings.images:
            return None
        path = Path(self.settings.images).expanduser().resolve()
        if not path.exists():
            raise JoganicError(f"--images {path} does not exist. Give the folder or tar archive of the photos.")
        return path

    def benchmark_photos(self, *other_folders: Path) -> Path | None:
        """The folder or archive of photos that comes with GoodNews or NYTimes800k, originals first."""
        places = (
            folder / (name + suffix)
            for folder in (self.folder, *other_folders)
            for name in ("images", "images_processed", "resized")
            for suffix in ("", ".tar", ".tar.gz", ".tgz")
        )
        return self.images or next(filter(Path.exists, places), None)


@dataclass(frozen=True, kw_only=True)
class Source:
    """A recognised source. Making one reads no more than the start of any file."""

    format: str
    files: Sequence[Path]  # those whose change calls for a new import
    root: Path  # the folder or tar archive under which relative image paths lie
    read: Callable[[], Iterable[Entry | Unusable]]
    prepared: bool = False  # a benchmark, whose captions stay as its authors prepared them
    benchmark: str = ""  # its name, if the paper has figures for it
