"""What an archive's captions have whatever their articles say, and the forms in which they give it."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pipeline.drafting.dates import FULL_DATE, MONTHS, style_of
from pipeline.drafting.places import styles_in
from pipeline.settings.drafting import STYLE_SETTINGS, DecodingSettings
from pipeline.settings.templates import AUTO
from warehouse.trained.runs import HOUSE_STYLE, RunFolder

_SHARE, _LEAST = 0.1, 10  # of the training captions that must have a word for it to be style
_KNOWN_LENGTH = 100  # captions, from which the longest is taken for a limit
_ASIDE = re.compile(r"\([^()]*\)|^[A-Z]+ [-–—]")  # a credit, or a label such as FILE; a name elsewhere is a claim
_OUTLET = re.compile(r"\b(?:Photo|Press|Images|News|Times|Post|Media|Reuters|The|[Ff]or|[A-Z]{2,9})\b")


def _usual(styles: Iterable[str], otherwise: str) -> str:
    return next((style for style, count in Counter(styles).most_common(1) if count >= _LEAST), otherwise)


def _credit_styles(credits: Iterable[str]) -> Iterator[str]:
    """Only the form is learned. A photo may be an agency's, so the archive's own outlet is never assumed."""
    for credit in credits:
        if lead_in := re.match(r"(?i:photo(?:graph)?(?: by|:)|credit:) ", credit):
            yield f"({lead_in.group()}{{creator}})"
        elif "/" in credit:
            yield "({credit}/{creator})" if _OUTLET.search(credit.partition("/")[0]) else "({creator}/{credit})"
        else:
            yield "({credit})" if _OUTLET.search(credit) else "({creator})"


@dataclass(frozen=True)
class HouseStyle:
    words: Sequence[str] = ()  # capitalised words, such as those of an agency's credit, that need no source
    short_months: bool = False  # "Nov. 5" rather than "November 5"
    date_style: str = "long"  # these four are as the settings of the same names
    place_style: str = "full"
    credit_style: str = "none"
    max_caption_characters: int = 0

    @classmethod
    def of(cls, captions: Sequence[str], credits: Iterable[str] = ()) -> "HouseStyle":
        asides = (FULL_DATE.sub("", " ".join(_ASIDE.findall(caption))) for caption in captions)
        counts = Counter(word for caption in asides for word in set(re.findall(r"\b[A-Z][A-Za-z]+\b", caption)))
        months = [date["month"] for caption in captions for date in FULL_DATE.finditer(caption)]
        short = sum(month not in MONTHS for month in months) > sum(len(month) > 5 for month in months)
        return cls(
            sorted(word for word, count in counts.items() if count >= max(_LEAST, _SHARE * len(captions))),
            short,
            _usual((style_of(date) for caption in captions for date in FULL_DATE.finditer(caption)), "long"),
            _usual((style for caption in captions for style in styles_in(caption)), "full"),
            _usual(_credit_styles(credits), "none"),
            max(map(len, captions)) if len(captions) >= _KNOWN_LENGTH else 0,
        )

    def under(self, settings: DecodingSettings) -> "HouseStyle":
        """With what the settings say in place of what was learned."""
        return dataclasses.replace(
            self, **{name: x for name in STYLE_SETTINGS if (x := getattr(settings, name)) not in (AUTO, 0)}
        )

    def credit(self, creator: str | None, outlet: str | None) -> str:
        """What follows a caption. It is empty if the photo has nothing that the style asks for."""
        fields = {
            "{creator}": creator,
            "{credit}": None if outlet == creator and "{creator}" in self.credit_style else outlet,
        }
        if not any(value for name, value in fields.items() if name in self.credit_style):
            return ""
        style = self.credit_style
        for name in (name for name, value in fields.items() if not value):
            style = re.sub(
                rf"(?: ?/ ?|, | for | via ){re.escape(name)}|{re.escape(name)}(?: ?/ ?|, | for | via )?", "", style
            )
        return " " + re.sub(r"\{creator\}|\{credit\}", lambda name: fields[name.group()] or "", style)

    def opening(self, words: str) -> str:
        """The start of these `words` that is style alone."""
        match = re.match(rf"(?:(?:{'|'.join(self.words)})\b\W*)+", words) if self.words else None
        return match.group() if match else ""

    def save(self, run: RunFolder) -> None:
        HOUSE_STYLE.write(run.house_style, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "HouseStyle":
        """Only a run that finds subjects has one."""
        return cls(**HOUSE_STYLE.read(run.house_style)) if run.house_style.exists() else cls()
