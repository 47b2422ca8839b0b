"""Credits at the end of a caption, and labels at its start. When in doubt, the caption stays as it is."""

import re

# Repeats are bounded or possessive, and no two alternatives match the same text, so the time stays linear.
_WORD = r"[A-ZÀ-Þ][\w'’.&-]{0,60}+"
_NAME = rf"{_WORD}(?: (?:{_WORD}|de|del|van|von|la)){{1,3}}"
_OUTLET = rf"(?:for )?{_WORD}(?: (?:{_WORD}|of|the|for|via|—|-)){{0,9}}+"
_OUTLETS = rf"(?: ?/ ?{_OUTLET}){{1,5}}+"
_AGENCY = (
    r"(?:AP|AFP|AAP|ANI|PTI|EPA(?:-EFE)?|EFE|UPI|TNS|Reuters|REUTERS|(?i:getty(?: images)?|(?:the )?associated press"
    r"|the canadian press|shutterstock|unsplash|pexels|pixabay|istock(?:photo)?|alamy|imagn images|zuma (?:wire|press)"
    r"|wikimedia commons|pa (?:wire|images|media)|gallo images|adobe stock|flickr))"
)
_LEAD_IN = (
    r"(?i:(?:(?:file|staff|pool) )?(?:photo(?:graph)?s?|images?|illustration|picture)"
    r"(?: by\b| courtesy\b| provided\b| credit\b| source\b| ?[:/])"
    r"|(?:mandatory )?credit(?: image)? ?:|courtesy(?: of\b|:| photo)|©)"
)
_BRACKETED = re.compile(r" ?(?:\(((?:[^()]|\([^()]*+\))++)\)|\[([^][]++)\])\.?$")
_CERTAIN_CREDIT = re.compile(
    rf"^{_LEAD_IN}|^Source: ?[A-Z]|^[A-Z][\w.& ]{{1,60}} photo by [A-Z]"
    r"|^(?i:file|provided|submitted|supplied|contributed|courtesy|handout)(?:$|[,:/]| (?i:photo|by)\b)"
    rf"|^[A-ZÀ-Þ].*[,/] ?(?i:file(?: photo)?|pool)$|\bAP Photo|(?:^|/ ?|(?i:via) ){_AGENCY}(?:$| ?[,/])"
)
_ACRONYM = re.compile("AAP|ANI|PTI|EPA|EFE|TNS")  # also parties and offices, as in "the Aam Aadmi Party (AAP)"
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
    re.compile(rf"(?<![.!?]) ((?:AP Photo|REUTERS|AFP|EPA)/{_NAME}(?:, File)?)$"),
    re.compile(r" ([A-Z]{8,}/[A-Z]+[a-z]\w*)$"),  # JANEDOE/TheOutlet
    re.compile(rf"(?<=[a-z\d]{{4}}[.!?]) ({_NAME}{_OUTLETS})(?<!\.)$"),
    re.compile(rf"(?<=[.!?\"”]) ((?:{_NAME} ?/ ?{_AGENCY}|{_AGENCY}/{_NAME})(?:{_OUTLETS})?)$"),
)


# Where a sentence ends, and not an initial or a title.
_AFTER_SENTENCE = re.compile(
    r"(?:(?<![ .][A-Z])(?<!\b[DJMS][rst])(?<!\b(?:Mrs|Sgt|Gov|Sen|Rep|Gen|Col|Cpl|Spc|Rev|Inc))\.|(?<=D\.C)\.|[!?])"
    r"[\"'”’]? (?:[|–—-] )?"
)
_AGENCY_NOTE = re.compile(
    r" ?(?:TPX IMAGES OF THE DAY|(?:Purchase|Acquire) Licensing Rights(?:, opens new tab)?|ATTENTION EDITORS\b.*"
    r"|\*?MANDATORY CREDIT\*?|\(Released\))$"
)
_LINKING_WORD = re.compile(
    "for|via|of|the|and|by|from|del?|v[ao]n|der|la|al|photo(?:s|graph)?|images?|files?|pool|courtesy|handout|credit"
    "|screenshot"
)
_UNMARKED_CREDIT = re.compile(
    rf"(?:{_AGENCY}|(?i:supplied|submitted|contributed|provided|handout|courtesy|file(?= photo)))(?i: photos?| image)?$"
    rf"|{_AGENCY}(?i: photos?| pic)? ?(?:/|\(|via )|.{{0,150}}(?:/|, | via | \| ) ?{_AGENCY}\b"
)
_FREELANCER = re.compile(rf"{_NAME} for {_OUTLET}")
_AGENCY_AFTER_BAR = re.compile(rf" [/|] ({_AGENCY})$")
_LABEL = re.compile(
    r"^(?:(?:Image|Photo|Slide) \d{1,3} (?:of|/) \d{1,3} ?[|:.–—-]?|\(?\d{1,3} of \d{1,3} ?(?:[|:)]| [–—-])"
    r"|\d{1,3} ?/ ?\d{1,3} \||(?:Image |Photo )?[Cc]aption ?[:,]|(?:Image|Photo):) ?"
)


def without_label(caption: str) -> str:
    return _LABEL.sub("", caption)


def split_credit(caption: str, article: str) -> tuple[str, str | None]:
    """The caption without its trailing credits, and those credits. A credit alone leaves no caption."""
    credits: list[str] = []
    note = _AGENCY_NOTE.search(caption, max(0, len(caption) - 250))
    rest = caption[: note.start()].rstrip(" ,") if note else caption
    while rest and (found := _split_once(rest, article)):
        rest = found[0].rstrip(" |/–—-")
        credits.insert(0, found[1].strip())
    if not credits:
        return caption, None
    return rest, "; ".join(credits) + (f" {note[0].strip()}" if note else "")


def _has_only_names(words: str) -> bool:
    found = re.findall(r"(?<![\w'’.@-])[^\W\d_][\w'’-]*+(?!\.\w)", words)
    return len(found) < 20 and all(not word.islower() or _LINKING_WORD.fullmatch(word) for word in found)


def _is_unmarked_credit(words: str) -> bool:
    """Such as "Cy Orr/AP". With a full stop it could be a sentence."""
    return _UNMARKED_CREDIT.match(words) is not None and _has_only_names(words) and not words.endswith(".")


def _split_once(caption: str, article: str) -> tuple[str, str] | None:
    if found := _last_credit(caption, article):
        return caption[: found.start()], found[1] or found[2]
    tail = max(0, len(caption) - 250)
    cut = max((end.end() for end in _AFTER_SENTENCE.finditer(caption, tail)), default=0)
    if cut and (
        _is_unmarked_credit(words := caption[cut:]) or (_FREELANCER.fullmatch(words) and _is_stranger(words, article))
    ):
        return caption[:cut], words
    if (bracket := caption.rfind(")")) > tail and _is_unmarked_credit(words := caption[bracket + 1 :].strip()):
        return caption[: bracket + 1], words
    if not tail and not cut and _is_credit_alone(caption, article):
        return "", caption
    found = _AGENCY_AFTER_BAR.search(caption, tail)
    return (caption[: found.start()], found[1]) if found else None


def _is_stranger(words: str, article: str) -> bool:
    """Whether they begin with a name that the article lacks, and do not end as a sentence does."""
    name = _BARE_NAME.match(words)
    return name is not None and name[0].split()[-1] not in article and not words.endswith(".")


def _is_credit_alone(caption: str, article: str) -> bool:
    if re.match(_LEAD_IN, caption) and not _CONTINUES_AS_SENTENCE.match(caption):
        return _has_only_names(caption)
    is_byline = re.match(f"{_NAME}(?: ?/| via )", caption) and _is_stranger(caption, article)
    return _is_unmarked_credit(caption) and bool(is_byline or re.match(rf"{_AGENCY}\b|\S+(?: \w+)?$", caption))


def _last_credit(caption: str, article: str) -> re.Match[str] | None:
    tail = max(0, len(caption) - 250)
    bracketed = _BRACKETED.search(caption, tail)
    if bracketed and _is_credit((bracketed[1] or bracketed[2]).strip(), caption[: bracketed.start()], article):
        return bracketed
    found = (pattern.search(caption, tail) for pattern in _UNBRACKETED)
    return next((match for match in found if match and not _CONTINUES_AS_SENTENCE.match(match[1])), None)


def _is_credit(words: str, before: str, article: str) -> bool:
    if _CERTAIN_CREDIT.search(words) and not (_ACRONYM.fullmatch(words) and before[-1:].isalpha()):
        return True
    if _DIRECTION.search(words):
        return False
    after_sentence = re.search(_SENTENCE_END + "$", before) is not None
    if _BYLINE.fullmatch(words):
        return after_sentence or words.split("/")[0].strip() not in article
    if re.search(r"[a-z\d]{4}[.!?]$", before[-5:]) and re.fullmatch(_WORD, words) and words not in article:
        return not re.search(r"\d|-|\.$", words)  # an outlet, after the caption's full stop
    # A name alone could be an actor or a place. Take it for the photographer only if the article never mentions it.
    return is_bare_name(words) and not _NOT_A_PERSON.search(words) and words not in article


def is_bare_name(credit: str) -> bool:
    """Whether a credit is only a name, so that taking it for a credit was a guess."""
    return _BARE_NAME.fullmatch(credit) is not None and not _CERTAIN_CREDIT.search(credit)
