"""A full date in a draft. A house style may always give one, and the decoder then makes it up."""

import datetime
import re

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
    r"(?(early)|(?: (?P<day>\d\d?)(?P<th>st|nd|rd|th)?))(?:,? (?P<year>\d{4}))?\b"
)


def _short(month: str) -> str:
    """As in the Associated Press's style."""
    return month if month in MONTHS[2:7] else "Sept." if month == "September" else f"{month[:3]}."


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


def spans_of(day: datetime.date, caption: str) -> list[tuple[int, int]]:
    """Where a caption gives that date."""
    found = FULL_DATE.finditer(caption)
    return [each.span() for each in found if each.group() in (restyled(each, day, short=s) for s in (True, False))]


def date_of(taken: str | None, published: str | None) -> datetime.date | None:
    return datetime.date.fromisoformat(day) if (day := taken or published) else None
