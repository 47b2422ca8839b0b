"""A caption by the rules of news captions: who, a verb in the present tense, where and when."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from pipeline.drafting.draft import DraftRequest
from pipeline.drafting.introductions import Subject
from pipeline.drafting.repair import endings
from pipeline.subjects.people import Span

PICTURED = ("is pictured", "are pictured")
_SETTING = re.compile(r"\b(?:at|in|outside|during) (?:the )?$")
_SETTING_WEIGHTS = {"FAC": 2.0, "EVENT": 2.0, "GPE": 1.0, "LOC": 1.0, "ORG": 1.0}
_VENUE = re.compile(
    r"\b(?:Hall|Cent(?:er|re)|School|Church|Park|Stadium|Arena|Library|Museum|Capitol|Court(?:house)?|University|Hotel"
    r"|College|Theat(?:er|re)|Hospital|Station|Airport|Harbou?r|Pier|Terminal|Market)\b"
)


def setting_in(request: DraftRequest, passages: Sequence[Span]) -> str | None:
    """A place or event that the article puts after "at" or "in". The `passages` most like the photo count most."""
    votes = Counter[str]()
    for mention in request.labels.mentions:
        before = _SETTING.search(request.text, max(0, mention.start - 16), mention.start)
        is_whole = not re.match(r"['’-]| [A-Z]", request.text[mention.end : mention.end + 2])
        if before and is_whole and mention.label in _SETTING_WEIGHTS and not mention.text.endswith(("'s", "’s")):
            if mention.label == "ORG" and before.group().startswith("in"):
                continue
            if mention.label == "GPE" and before.group().endswith(
                "the "
            ):  # "in the Tulsa district", or a whole country
                continue
            rank = next((at for at, (a, b) in enumerate(passages) if a <= mention.start < b), len(passages))
            votes[before.group() + mention.text] += _SETTING_WEIGHTS[mention.label] / (1 + rank)  # type: ignore[assignment]
    return max(votes, key=votes.__getitem__, default=None)


def where_phrase(request: DraftRequest) -> str | None:
    if not (where := request.facts.where):
        return None
    return endings(request, "where")[-1 if _VENUE.search(where.partition(",")[0]) else 0]


def joined(start: str, phrases: Sequence[str | None]) -> str:
    """A phrase that has a comma inside needs one after it too."""
    text, is_open = start, False
    for phrase in filter(None, phrases):
        text, is_open = f"{text}{',' * is_open} {phrase}", "," in phrase
    return text.rstrip(",") + "." * (not text.endswith((".", "!", "?")))


def sentences(request: DraftRequest, subject: Subject, verbs: tuple[str, str], setting: str | None) -> Iterator[str]:
    """The fullest first. What is not known is a blank, and what a template leaves out is left out."""
    start, where = f"{subject.words} {verbs[subject.plural]}", where_phrase(request)
    when = endings(request, "when")[0] if request.facts.when else "on [date]"
    if event := request.event:
        event = f"during {'' if re.match('(?i:the|an?) ', event) else 'the '}{event}"
    is_wanted = {name: request.template is None or name in request.asked for name in ("where", "when")}
    unknown = None if event else "in [place]"
    for phrases in dict.fromkeys(
        [(event, where or (None if event else setting) or unknown), (None, where or "in [place]")]
    ):
        yield joined(
            start, [phrases[0], phrases[1] if is_wanted["where"] else None, when if is_wanted["when"] else None]
        )
