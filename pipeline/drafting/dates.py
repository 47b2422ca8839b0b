"""A full date in a draft. A house style may always give one, and the decoder then makes it up."""

import datetime
import re
from collections.abc import Collection
from contextlib import suppress

MONTHS = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
]
_WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
_MONTH = "|".join([*MONTHS, r"Sept\b\.?", *(rf"{name[:3]}\b\.?" for name in MONTHS)])
FULL_DATE = re.compile(
    rf"\b(?:(?P<weekday>{'|'.join(_WEEKDAYS)}),? )?(?:(?P<early>\d\d?) )?(?P<month>{_MONTH})"
    r"(?(early)|(?: (?P<day>\d\d?)(?P<th>st|nd|rd|th)?))(?:,? (?P<year>\d{4}))?(?!\w)"
)


def _short(month: str) -> str:
    """As in the Associated Press's style."""
    return month if month in MONTHS[2:7] else "Sept." if month == "September" else f"{month[:3]}."


def in_style(day: datetime.date, style: str) -> str:
    """As `--date-style` describes."""
    month = MONTHS[day.month - 1]
    if style == "ap":
        return f"{_WEEKDAYS[day.weekday()]}, {_short(month)} {day.day}, {day.year}"
    return f"{day.day} {month} {day.year}" if style == "day-first" else f"{month} {day.day}, {day.year}"


def style_of(written: re.Match[str]) -> str:
    return "day-first" if written["early"] else "ap" if written["weekday"] or written["month"] not in MONTHS else "long"


def restyled(written: re.Match[str], day: datetime.date, *, short: bool) -> str:
    """`day`, in the form of a date that was `written`. `short` says how to spell a month if that one does not."""
    month, theirs = MONTHS[day.month - 1], written["month"]
    short = short if theirs in MONTHS[2:7] else theirs not in MONTHS
    parts = {
        "weekday": _WEEKDAYS[day.weekday()],
        "early": day.day,
        "month": _short(month) if short else month,
        "day": day.day,
        "th": "",
        "year": day.year,
    }
    text, at = "", written.start()
    for name, value in parts.items():
        if written[name]:
            text, at = f"{text}{written.string[at : written.start(name)]}{value}", written.end(name)
    return text


def month_and_day(written: re.Match[str]) -> tuple[int, int]:
    return 1 + [name[:3] for name in MONTHS].index(written["month"][:3]), int(written["early"] or written["day"])


def days_in(text: str, near: datetime.date | None) -> dict[tuple[int, int], datetime.date]:
    """A text's dates, by month and day. One without a year is taken for the closest to `near`."""
    days = {}
    for written in FULL_DATE.finditer(text):
        years = [int(written["year"])] if written["year"] else [near.year + by for by in (-1, 0, 1)] if near else []
        with suppress(ValueError):  # no such day, or no year
            options = [datetime.date(year, *month_and_day(written)) for year in years]
            days[month_and_day(written)] = min(options, key=lambda day: abs(day - (near or day)))
    return days


def spans_of(days: Collection[datetime.date], caption: str) -> list[tuple[int, int]]:
    """Where a caption gives one of these dates."""
    return [
        written.span()
        for written in FULL_DATE.finditer(caption)
        if any(written.group() == restyled(written, day, short=short) for day in days for short in (True, False))
    ]


def date_of(taken: str | None, published: str | None) -> datetime.date | None:
    return datetime.date.fromisoformat(day) if (day := taken or published) else None
