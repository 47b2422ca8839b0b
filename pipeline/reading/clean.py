"""Normalises texts and dates, which people write in many ways."""

import datetime
import html
import re
import unicodedata
from contextlib import suppress
from functools import lru_cache

MAX_FIELD_CHARACTERS = 5_000  # of a caption, a headline, an id or an address
SPREADSHEET_ERRORS = {"#REF!", "#VALUE!", "#NAME?", "#DIV/0!"}
_PLACEHOLDERS = {"", "null", "none", "nan", "n/a", "na", "#n/a", "\\n", "-"}
# Control characters, invisible ones such as "\u200b", and halves of surrogate pairs, which no file can store.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f\xad\u200b\ufeff\ud800-\udfff]")
# Only known tags match, such as "<br/>" and '<a href="x">', since "<5 percent" and "<unknown>" are text.
_BREAK = re.compile(r"</?(br|p|div|li|h[1-6]|figcaption)\b[^<>]*>", re.IGNORECASE)
_TAG = re.compile(r"</?(a|b|i|u|em|strong|span|font|small|sub|sup|cite|img|time|abbr)(?:\s[^<>]*)?/?>", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w{1,32};")  # "&amp;", "&#8217;"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)|(\d{4})(\d\d)(\d\d)$")  # "2024-03-04T10", "20240304"
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)(?!\d)")  # "3/4/24", "04.03.2024"
_UNIX_TIME = re.compile(r"\d{10}|\d{12,13}")  # "1709546400", or in milliseconds from pandas
_SPREADSHEET_DAY = re.compile(r"[2-5]\d{4}(?:\.\d+)?")  # "45355.5"
_DATE_FILLER = re.compile(r"(?<=\d)(?:st|nd|rd|th)\b|(?<=sep)t\b")  # the "rd" of "3rd", the "t" of "sept"
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")


def storable(text: str | None) -> str | None:
    """Return an id or a path with only its unprintable characters and outer spaces removed, or None if it is blank."""
    return _UNPRINTABLE.sub("", text or "").strip() or None


def one_line(text: str | None) -> str | None:
    """Return the text with single spaces and composed accents, or None if it is blank."""
    return unicodedata.normalize("NFC", " ".join(_UNPRINTABLE.sub("", text or "").split())) or None


def is_placeholder(cell: str) -> bool:
    """Return whether a cell is blank, or holds what people and programs write for nothing."""
    return len(cell) < 20 and cell.strip().lower() in _PLACEHOLDERS


def without_markup(text: str) -> str:
    for _ in range(2):  # publishing systems often escape their HTML once more
        text = _TAG.sub("", _BREAK.sub(" ", text))
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return text


def unclosed_tag(text: str) -> str | None:
    """Return a tag that `without_markup` removes, although it may be meant as text since nothing closes it."""
    for tag in (*_BREAK.finditer(text), *_TAG.finditer(text)):
        name = tag[1].lower()
        if name not in ("br", "img") and f"</{name}" not in text.lower():
            return tag[0]
    return None


class AmbiguousDate(ValueError):
    """The day and the month could be either way round."""


@lru_cache(4096)
def iso_date(text: str, order: str) -> str:
    """Return a date as YYYY-MM-DD, or raise ValueError. `order` is `auto`, `mdy` or `dmy`."""
    if parts := _YEAR_FIRST.match(text):
        year, month, day = (int(part) for part in parts.groups() if part)
        return datetime.date(year, month, day).isoformat()
    if parts := _YEAR_LAST.match(text):
        first, separator, second, written_year = parts.groups()
        if order == "auto":
            order = _evident_order(int(first), separator, int(second))
        day_and_month = "%d %m" if order == "dmy" else "%m %d"
        return _parsed(f"{first} {second} {written_year}", f"{day_and_month} %Y", f"{day_and_month} %y")
    if _UNIX_TIME.fullmatch(text):
        seconds = int(text) if len(text) == 10 else int(text) / 1000
        return datetime.datetime.fromtimestamp(seconds, datetime.UTC).date().isoformat()
    if _SPREADSHEET_DAY.fullmatch(text):
        return (datetime.date(1899, 12, 30) + datetime.timedelta(int(text[:5]))).isoformat()
    words = re.findall(r"[a-z]+|\d+", _DATE_FILLER.sub("", text.lower()))
    if words and words[0].startswith(_WEEKDAYS):
        del words[0]
    return _parsed(" ".join(words[:3]), "%B %d %Y", "%b %d %Y", "%d %B %Y", "%d %b %Y", "%d %b %y")


def _evident_order(first: int, separator: str, second: int) -> str:
    """Return the order that a number over 12 shows. Failing that, dots mean `dmy`, and unequal numbers raise."""
    if first > 12 or (separator == "." and second <= 12):
        return "dmy"
    if second > 12 or first == second:
        return "mdy"
    raise AmbiguousDate


def _parsed(text: str, *patterns: str) -> str:
    for pattern in patterns:
        with suppress(ValueError):
            day = datetime.datetime.strptime(text, pattern).date()
            if pattern.endswith("%y") and day.year > datetime.date.today().year + 1:  # in an archive, 65 means 1965
                day = day.replace(year=day.year - 100)
            return day.isoformat()
    raise ValueError(text)
