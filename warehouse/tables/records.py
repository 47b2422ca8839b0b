"""What Ingest and DownloadImages hand to the later stages."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from warehouse.tables.table import ADDED, DAY, Table
from warehouse.upgrades import days_1_to_2

SPLITS = ("train", "val", "test")


@dataclass(frozen=True, kw_only=True, slots=True)
class Record:
    """One photo of an article, or an article's caption without a photo."""

    sample_id: Annotated[str, "The record's id, unique in a source"]
    article_id: Annotated[str, "The article's id"]
    article_key: Annotated[str, "Digest of the article's text, which keys its labels and features"]
    split: Annotated[str, "`train`, `val` or `test`"]
    date: Annotated[str | None, "The day of publication", DAY] = None
    url: Annotated[str | None, "The article's address"] = None
    headline: Annotated[str | None, "The article's headline"] = None
    image: Annotated[str | None, "The photo's path or URL; null in a text-only record"] = None
    position: Annotated[int | None, "Paragraphs before the photo, the headline not counted"] = None
    caption: Annotated[str | None, "The published caption; null if the photo is to be captioned"] = None
    credit: Annotated[str | None, "The photo credit that followed the caption"] = None
    body_source: Annotated[str | None, "For records from an API: `page`, or `abstract` if no page was served"] = None
    given_who: Annotated[str | None, "Who is in the photo, as the editor supplied it"] = None
    given_when: Annotated[str | None, "When it was taken, as the editor supplied it"] = None
    given_where: Annotated[str | None, "Where it was taken, as the editor supplied it"] = None
    extra: Annotated[str | None, "The source's other columns, as a JSON object of texts", ADDED] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Article:
    """The current build's distinct texts. Join them to `samples` on `article_key`."""

    article_key: Annotated[str, "Digest of `text`"]
    text: Annotated[str, "The headline, if any, then the body; one paragraph a line, none of them empty"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Reject:
    """The current build's unusable records."""

    sample_id: Annotated[str, "The record's id, or its location in the source if it has none"]
    stage: Annotated[str, "The task that rejected it"]
    reason: Annotated[str, "A short phrase, the same for every reject of a kind"]
    detail: Annotated[str | None, "The value, path or error behind it"] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Notice:
    """Usable records of the current build that deserve a look."""

    sample_id: Annotated[str, "The record's id"]
    stage: Annotated[str, "The task that noticed it"]
    kind: Annotated[str, "A short phrase, the same for every notice of a kind"]
    detail: Annotated[str | None, "The values behind it"] = None


RECORDS = Table("records", Record, {1: days_1_to_2})
ARTICLES = Table("articles", Article)
REJECTS = Table("rejects", Reject)
NOTICES = Table("notices", Notice)


@dataclass(frozen=True, kw_only=True, slots=True)
class Download:
    """What became of each distinct path or URL of the current build."""

    image: Annotated[str, "The path or URL, as in `samples`"]
    status: Annotated[str, "`ok`, or the reason given in `rejects`"]
    detail: Annotated[str | None, "The HTTP status, path or error behind a failure"] = None
    download_key: Annotated[str | None, "Key of the stored photo"] = None
    photo_key: Annotated[str | None, "Digest of the stored JPEG, which keys its features"] = None
    taken: Annotated[str | None, "When the photo's EXIF or IPTC says it was taken", DAY] = None
    place: Annotated[str | None, "Where its IPTC or XMP says it was taken"] = None
    people: Annotated[str | None, "Who is tagged in its XMP, as JSON: `names`, and `left_to_right`", ADDED] = None


DOWNLOADS = Table("downloads", Download, {1: days_1_to_2})


def record_images(folder: Path) -> Iterator[str | None]:
    return (image for (image,) in RECORDS.values(folder, "image"))


def article_texts(folder: Path) -> Iterator[tuple[str, str]]:
    return ((article.article_key, article.text) for article in ARTICLES.read(folder))
