"""House style: the forms in which an archive's captions give dates, places and credits."""

import calendar
import dataclasses
import datetime
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pipeline.settings.drafting import STYLE_SETTINGS, DecodingSettings
from pipeline.settings.templates import AUTO
from warehouse.trained.runs import HOUSE_STYLE, RunFolder

_FEWEST_USES = 10  # captions that must have a form for it to be the style
_KNOWN_LENGTH = 100  # with this many captions, the longest is taken for the archive's limit
MONTHS = calendar.month_name[1:]
_AP_MONTHS = ("Jan.", "Feb.", "March", "April", "May", "June", "July", "Aug.", "Sept.", "Oct.", "Nov.", "Dec.")
_MONTH = "|".join(map(re.escape, [*MONTHS, *_AP_MONTHS]))
# "Tuesday, Nov. 5, 2024", "November 5th" and "5 November 2024".
FULL_DATE = re.compile(
    rf"\b(?:(?P<weekday>{'|'.join(calendar.day_name)}),? )?(?:(?P<day_first>\d\d?) )?(?P<month>{_MONTH})"
    r"(?(day_first)|(?: (?P<day>\d\d?)(?:st|nd|rd|th)?))(?:,? (?P<year>\d{4}))?(?!\w)"
)
_STATES = """Alabama Ala., Arizona Ariz., Arkansas Ark., California Calif., Colorado Colo., Connecticut Conn.,
    Delaware Del., Florida Fla., Georgia Ga., Illinois Ill., Indiana Ind., Kansas Kan., Kentucky Ky., Louisiana La.,
    Maryland Md., Massachusetts Mass., Michigan Mich., Minnesota Minn., Mississippi Miss., Missouri Mo., Montana Mont.,
    Nebraska Neb., Nevada Nev., New Hampshire N.H., New Jersey N.J., New Mexico N.M., New York N.Y.,
    North Carolina N.C., North Dakota N.D., Oklahoma Okla., Oregon Ore., Pennsylvania Pa., Rhode Island R.I.,
    South Carolina S.C., South Dakota S.D., Tennessee Tenn., Vermont Vt., Virginia Va., Washington Wash.,
    West Virginia W.Va., Wisconsin Wis., Wyoming Wyo."""
_AP_STATES = dict(entry.strip().rsplit(" ", 1) for entry in _STATES.split(","))
# In the Associated Press's style these cities stand without their states.
_CITIES = """Atlanta, Georgia; Baltimore, Maryland; Boston, Massachusetts; Chicago, Illinois; Cincinnati, Ohio;
    Cleveland, Ohio; Dallas, Texas; Denver, Colorado; Detroit, Michigan; Honolulu, Hawaii; Houston, Texas;
    Indianapolis, Indiana; Las Vegas, Nevada; Los Angeles, California; Miami, Florida; Milwaukee, Wisconsin;
    Minneapolis, Minnesota; New Orleans, Louisiana; New York, New York; Oklahoma City, Oklahoma;
    Philadelphia, Pennsylvania; Phoenix, Arizona; Pittsburgh, Pennsylvania; St. Louis, Missouri; Salt Lake City, Utah;
    San Antonio, Texas; San Diego, California; San Francisco, California; Seattle, Washington"""
_AP_CITIES = {entry.strip() for entry in _CITIES.split(";")}
_UNITED_STATES = {"united states", "united states of america", "usa", "us", "u.s.", "u.s.a."}
# The state in "Tulsa, Okla." or in "Tulsa, Oklahoma,".
_AFTER_TOWN = re.compile(
    rf"[a-z], (?:(?P<short>{'|'.join(map(re.escape, _AP_STATES.values()))})|(?:{'|'.join(_AP_STATES)})(?=[,.]))"
)
_OUTLET = re.compile(r"\b(?:Photo|Press|Images|News|Times|Post|Media|Reuters|The|[Ff]or|[A-Z]{2,9})\b")  # "AP Photo"
_CREDIT_LEAD_IN = re.compile(r"(?i:photo(?:graph)?(?: by|:)|credit:) ")  # "Photo by "
_CREDIT_JOINT = r"(?: ?/ ?|, | for | via )"  # between the fields of "{creator} for {credit}"


def is_day(written: re.Match[str], day: datetime.date) -> bool:
    """Say whether a match of `FULL_DATE` is this day."""
    return (
        written["month"][:3] == MONTHS[day.month - 1][:3]
        and int(written["day_first"] or written["day"]) == day.day
        and written["year"] in (None, str(day.year))
        and written["weekday"] in (None, calendar.day_name[day.weekday()])
    )


def _date_styles(captions: Iterable[str]) -> Iterator[str]:
    for caption in captions:
        for written in FULL_DATE.finditer(caption):
            if written["day_first"]:
                yield "day-first"
            else:
                yield "ap" if written["weekday"] or written["month"] not in MONTHS else "long"


def _place_styles(captions: Iterable[str]) -> Iterator[str]:
    for caption in captions:
        yield from ("ap" if state["short"] else "state" for state in _AFTER_TOWN.finditer(caption))


def _credit_styles(credits: Iterable[str]) -> Iterator[str]:
    """Yield each credit's form alone. A photo may be an agency's, so the archive's own outlet is never assumed."""
    for credit in credits:
        if lead_in := _CREDIT_LEAD_IN.match(credit):
            yield f"({lead_in.group()}{{creator}})"
        elif "/" in credit:
            yield "({credit}/{creator})" if _OUTLET.search(credit.partition("/")[0]) else "({creator}/{credit})"
        else:
            yield "({credit})" if _OUTLET.search(credit) else "({creator})"


def _usual(styles: Iterable[str], otherwise: str) -> str:
    """Return the commonest style, if enough captions have it."""
    commonest = Counter(styles).most_common(1)
    return next((style for style, count in commonest if count >= _FEWEST_USES), otherwise)


@dataclass(frozen=True)
class HouseStyle:
    """Its fields mean what the settings of the same names do."""

    date_style: str = "long"
    place_style: str = "full"
    credit_style: str = "none"
    max_caption_characters: int = 0

    @classmethod
    def of(cls, captions: Sequence[str], credits: Iterable[str] = ()) -> "HouseStyle":
        return cls(
            _usual(_date_styles(captions), "long"),
            _usual(_place_styles(captions), "full"),
            _usual(_credit_styles(credits), "none"),
            max(map(len, captions)) if len(captions) >= _KNOWN_LENGTH else 0,
        )

    def under(self, settings: DecodingSettings) -> "HouseStyle":
        """Return the style with each setting in place of what was learned, unless that setting is `auto` or 0."""
        values = {name: getattr(settings, name) for name in STYLE_SETTINGS}
        return dataclasses.replace(self, **{name: value for name, value in values.items() if value not in (AUTO, 0)})

    def date(self, day: datetime.date) -> str:
        if self.date_style == "ap":
            return f"{calendar.day_name[day.weekday()]}, {_AP_MONTHS[day.month - 1]} {day.day}, {day.year}"
        if self.date_style == "day-first":
            return f"{day.day} {MONTHS[day.month - 1]} {day.year}"
        return f"{MONTHS[day.month - 1]} {day.day}, {day.year}"

    def place(self, place: str) -> str:
        """Shorten a place such as "City Hall, Tulsa, Oklahoma, United States". Abroad, only `local` has an effect."""
        parts = place.split(", ")
        if self.place_style == "full" or len(parts) == 1:
            return place
        is_american = parts[-1].lower() in _UNITED_STATES
        if is_american:
            parts.pop()
        stands_alone = self.place_style == "ap" and ", ".join(parts[-2:]) in _AP_CITIES
        if len(parts) > 1 and (self.place_style == "local" or stands_alone):
            parts.pop()
        elif len(parts) > 1 and self.place_style == "ap" and (is_american or parts[-1] != "Georgia"):  # also a country
            parts[-1] = _AP_STATES.get(parts[-1], parts[-1])
        return ", ".join(parts)

    def credit(self, creator: str | None, outlet: str | None) -> str:
        """Return what follows a caption, after a space. It is empty if the photo has nothing that the style needs."""
        style = self.credit_style
        if outlet == creator and "{creator}" in style:
            outlet = None
        fields = {"{creator}": creator, "{credit}": outlet}
        if not any(value for name, value in fields.items() if name in style):
            return ""
        for name, value in fields.items():
            if not value:
                style = re.sub(rf"{_CREDIT_JOINT}{re.escape(name)}|{re.escape(name)}{_CREDIT_JOINT}?", "", style)
        return " " + re.sub(r"\{creator\}|\{credit\}", lambda name: fields[name.group()] or "", style)

    def save(self, run: RunFolder) -> None:
        HOUSE_STYLE.write(run.house_style, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "HouseStyle":
        """Return the run's style, or the default one for a run that does not find subjects."""
        stored = HOUSE_STYLE.read(run.house_style) if run.house_style.exists() else {}
        return cls(**{name: stored[name] for name in STYLE_SETTINGS if name in stored})
