"""What an archive's captions have whatever their articles say."""

import dataclasses
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.drafting.dates import FULL_DATE, MONTHS
from warehouse.trained.runs import HOUSE_STYLE, RunFolder

_SHARE, _LEAST = 0.1, 10  # of the training captions that must have a word for it to be style
_ASIDE = re.compile(r"\([^()]*\)|^[A-Z]+ [-–—]")  # a credit, or a label such as FILE; a name elsewhere is a claim


@dataclass(frozen=True)
class HouseStyle:
    words: Sequence[str] = ()  # capitalised words, such as those of an agency's credit, that need no source
    short_months: bool = False  # "Nov. 5" rather than "November 5"

    @classmethod
    def of(cls, captions: Sequence[str]) -> "HouseStyle":
        asides = (FULL_DATE.sub("", " ".join(_ASIDE.findall(caption))) for caption in captions)
        counts = Counter(word for caption in asides for word in set(re.findall(r"\b[A-Z][A-Za-z]+\b", caption)))
        months = [date["month"] for caption in captions for date in FULL_DATE.finditer(caption)]
        short = sum(month not in MONTHS for month in months) > sum(len(month) > 5 for month in months)
        return cls(
            sorted(word for word, count in counts.items() if count >= max(_LEAST, _SHARE * len(captions))), short
        )

    def opening(self, words: str) -> str:
        """The start of these `words` that is style alone."""
        match = re.match(rf"(?:(?:{'|'.join(self.words)})\b\W*)+", words) if self.words else None
        return match.group() if match else ""

    def save(self, run: RunFolder) -> None:
        HOUSE_STYLE.write(run.house_style, dataclasses.asdict(self))

    @classmethod
    def load(cls, run: RunFolder) -> "HouseStyle":
        return cls(**HOUSE_STYLE.read(run.house_style))
