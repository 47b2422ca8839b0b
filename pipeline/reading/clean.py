"""Normalising texts, dates and split names, which people write in many ways."""

import datetime
import html
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}

# Control characters, invisible ones, and halves of surrogate pairs, which no file can store.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff]")
# These match only known HTML tags: "<5 percent" and "<unknown>" are text.
_BREAK = re.compile(r"</?(?:br|p|div|li|h[1-6]|figcaption)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"</?(?:a|b|i|u|em|strong|span|font|small|sub|sup|cite|img|time|abbr)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")
_WORDED_DATES = ("%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%d %b %y")


def storable(text: str | None) -> str | None:
    """Remove unprintable characters and outer spaces only. For ids and paths, which must otherwise stay as they are."""
    return _UNPRINTABLE.sub("", text or "").strip() or None


def one_line(text: str | None) -> str | None:
    return unicodedata.normalize("NFC", " ".join(_UNPRINTABLE.sub("", text or "").split())) or None


def without_markup(text: str) -> str:
    for _ in range(2):  # content systems often escape their HTML once more
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", _BREAK.sub(" ", text)))
    return text


def unpaired_tag(text: str) -> str | None:
    """A tag that `without_markup` removes, although it may be meant as text since nothing closes it."""
    lower, tags = text.lower(), (tag for pattern in (_BREAK, _TAG) for tag in pattern.findall(text))
    names = ((tag, tag[1:].lower().replace(">", " ").replace("/", " ", 1).split()[0]) for tag in tags if tag[1] != "/")
    return next((tag for tag, name in names if name not in ("br", "img") and f"</{name}" not in lower), None)


class AmbiguousDate(ValueError):
    """Day and month could be either way round."""


def _parsed(text: str, pattern: str) -> str:
    day = datetime.datetime.strptime(text, pattern).date()
    if pattern.endswith("%y") and day.year > datetime.date.today().year + 1:  # in an archive, 65 means 1965
        day = day.replace(year=day.year - 100)
    return day.isoformat()


@lru_cache(4096)
def iso_date(text: str, order: str) -> str:
    """A date as YYYY-MM-DD, or a ValueError. `order` is `auto`, `mdy` or `dmy`."""
    if parts := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)", text) or re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text):
        return datetime.date(*map(int, parts.groups())).isoformat()
    if parts := re.match(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)", text):
        first, second, year = int(parts[1]), int(parts[3]), parts[4]
        if order == "auto" and parts[2] != "." and first != second and max(first, second) <= 12:
            raise AmbiguousDate(text)
        day_first = order == "dmy" or (order == "auto" and (first > 12 or (parts[2] == "." and second <= 12)))
        pattern = ("%d %m " if day_first else "%m %d ") + ("%Y" if len(year) == 4 else "%y")
        return _parsed(f"{first} {second} {year}", pattern)
    if re.fullmatch(r"\d{10}|\d{12,13}", text):  # Unix time, in seconds or (from pandas) in milliseconds
        seconds = int(text) / (1 if len(text) == 10 else 1000)
        return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date().isoformat()
    if re.fullmatch(r"[2-5]\d{4}(\.\d+)?", text):  # a spreadsheet's day number
        return (datetime.date(1899, 12, 30) + datetime.timedelta(int(text[:5]))).isoformat()
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|(?<=sep)t\b", "", text.lower()))
    words = words[1:] if words and words[0][:3] in ("mon", "tue", "wed", "thu", "fri", "sat", "sun") else words
    for pattern in _WORDED_DATES:
        with suppress(ValueError):
            return _parsed(" ".join(words[:3]), pattern)
    raise ValueError(text)
