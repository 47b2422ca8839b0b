"""Photo credits at the end of a caption. When in doubt, the caption stays as it is."""

import re

# Repeats are bounded or possessive, and no two alternatives match the same text, so the time stays linear.
_WORD = r"[A-ZÀ-Þ][\w'’.&-]{0,60}+"
_NAME = rf"{_WORD}(?: (?:{_WORD}|de|del|van|von|la)){{1,3}}"
_OUTLET = rf"(?:for )?{_WORD}(?: (?:{_WORD}|of|the|for|via|—|-)){{0,9}}+"
_OUTLETS = rf"(?: ?/ ?{_OUTLET}){{1,5}}+"
_AGENCY = (
    r"(?:AP|AFP|EPA-EFE|UPI|Reuters|REUTERS|Getty Images|Associated Press|Shutterstock|Unsplash|Wikimedia Commons)"
)
_LEAD_IN = (
    r"(?i:(?:(?:file|staff|pool) )?(?:photo(?:graph)?s?|images?|illustration|picture)"
    r"(?: by\b| courtesy\b| provided\b| credit\b| ?[:/])|credit ?:|courtesy(?: of\b|:| photo)|©)"
)
_BRACKETED = re.compile(r" ?(?:\(((?:[^()]|\([^()]*+\))++)\)|\[([^][]++)\])\.?$")
_CERTAIN_CREDIT = re.compile(
    rf"^{_LEAD_IN}|^(?i:file|provided|submitted|contributed|courtesy|handout)(?:$|[,:/]| (?i:photo|by)\b)"
    rf"|^[A-ZÀ-Þ].*[,/] ?(?i:file(?: photo)?|pool)$|\bAP Photo|(?:^|/ ?|(?i:via) ){_AGENCY}(?:$| ?[,/])"
)
_BYLINE = re.compile(rf"{_NAME}{_OUTLETS}|{_NAME} for {_OUTLET}|{_WORD}.* [Vv]ia \w+")
_BARE_NAME = re.compile(_NAME)
_DIRECTION = re.compile(
    r"\b(?:left|right|cent(?:er|re)|top|bottom|above|below|front|back|row|pictured)\b", re.IGNORECASE
)
_NOT_A_PERSON = re.compile(
    r"\b(?:The|New|North|South|East|West|United|City|County|State|Street|Avenue|Park|Island|Party|Democrat\w*|Republican|"
    r"University|College|School|Museum|Company|Corp|Inc|Group|Part|Act|[A-Z]{2,})\b|\d|\.$"
)
# "Photographs by Ansel Adams fill the wing." starts like a credit, but is part of the caption.
_CONTINUES_AS_SENTENCE = re.compile(
    rf"^\w+ by (?:{_WORD} )+(?!(?:for|of|via|and|on|from|at|in|with|de|del|van|von|la|courtesy|used)\b)[a-z]+ .*\.$"
)
_SENTENCE_END = r"[.!?][\"'”’)]?"
_UNBRACKETED = (
    re.compile(
        rf"(?:(?<=[.!?\"”)|]) (?=[A-Z©])| (?=Credit:|©))"
        rf"({_LEAD_IN}(?!.{{0,100}}?(?<!\b\w)\. )[^!?]{{1,100}}\.?)$"
    ),
    re.compile(r" ([A-Z]{8,}/[A-Z]+[a-z]\w*)$"),  # JANEDOE/TheOutlet
    re.compile(rf"(?<=[a-z\d]{{4}}[.!?]) ({_NAME}{_OUTLETS})(?<!\.)$"),
    re.compile(rf"(?<=[.!?\"”]) ((?:{_NAME} ?/ ?{_AGENCY}|{_AGENCY}/{_NAME})(?:{_OUTLETS})?)$"),
)


def split_credit(caption: str, article: str) -> tuple[str, str | None]:
    """The caption without its trailing credits, and those credits."""
    credits: list[str] = []
    while found := _last_credit(caption, article):
        rest = caption[: found.start()].rstrip(" |")
        if not rest:
            break
        credits.insert(0, (found[1] or found[2]).strip())
        caption = rest
    return caption, "; ".join(credits) or None


def _last_credit(caption: str, article: str) -> re.Match[str] | None:
    tail = max(0, len(caption) - 250)
    bracketed = _BRACKETED.search(caption, tail)
    if bracketed and _is_credit((bracketed[1] or bracketed[2]).strip(), caption[: bracketed.start()], article):
        return bracketed
    found = (pattern.search(caption, tail) for pattern in _UNBRACKETED)
    return next((match for match in found if match and not _CONTINUES_AS_SENTENCE.match(match[1])), None)


def _is_credit(words: str, before: str, article: str) -> bool:
    if _CERTAIN_CREDIT.search(words):
        return True
    if _DIRECTION.search(words):
        return False
    after_sentence = re.search(_SENTENCE_END + "$", before) is not None
    if _BYLINE.fullmatch(words):
        return after_sentence or words.split("/")[0].strip() not in article
    # A name alone could be an actor or a place. Take it for the photographer only if the article never mentions it.
    return is_bare_name(words) and not _NOT_A_PERSON.search(words) and words not in article


def is_bare_name(credit: str) -> bool:
    """Whether a credit is only a name, so that taking it for a credit was a guess."""
    return _BARE_NAME.fullmatch(credit) is not None and not _CERTAIN_CREDIT.search(credit)
