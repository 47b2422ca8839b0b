"""What a source format provides: a `recognise` function that returns a `Source`, whose reader yields entries."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.settings.download import DownloadSettings
from pipeline.settings.source import SourceSettings


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    """One photo or caption as its source has it. Ingest derives whatever is missing."""

    place: str  # where it stands in the source, such as "line 12"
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

    place: str
    reason: str
    detail: str | None = None
    id: str | None = None
    article_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to import."""

    path: Path
    settings: SourceSettings
    download: DownloadSettings
    fetched: Path  # where a source that uses the network keeps what it got


@dataclass(frozen=True, kw_only=True)
class Source:
    """A recognised source. Making one reads no more than the start of any file."""

    format: str
    files: Sequence[Path]  # those whose change calls for a new import
    root: Path  # the folder or tar archive under which relative image paths lie
    read: Callable[[], Iterable[Entry | Unusable]]
    prepared: bool = False  # a benchmark, whose captions stay as its authors prepared them
