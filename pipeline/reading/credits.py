"""Tells a caption from what stands around it: credits, labels, agencies' notes and cameras' stamps.

A stamp is here the text that a camera or a program leaves, such as "SONY DSC". A label is such as "Photo 2 of 4".
Words are only ever cut from the ends, and when in doubt the caption stays as it is.
The names in the examples are invented. Repeats are bounded or possessive, so that every pattern takes linear time.
"""

import re

from pipeline.reading.clean import MAX_FIELD_CHARACTERS, SPREADSHEET_ERRORS, is_placeholder, one_line

_TAIL_CHARACTERS = 250  # of a caption's end, in which a credit is sought

# The parts from which the patterns are made.
_WORD = r"[A-ZÀ-Þ][\w'’.&-]{0,60}+"  # "O'Neil"
_NAME = rf"{_WORD}(?: (?:{_WORD}|de|del|van|von|la)){{1,3}}"  # "Cy van Orr"
_OUTLET = rf"(?:for )?{_WORD}(?: (?:{_WORD}|of|the|for|via|—|-)){{0,9}}+"  # "for The Ansley Post"
_OUTLETS = rf"(?: ?/ ?{_OUTLET}){{1,5}}+"  # "/Invision/AP"
_AGENCY = (  # "AFP", "Getty Images"
    r"(?:AP|AFP|AAP|ANI|PTI|EPA(?:-EFE)?|EFE|UPI|TNS|Reuters|REUTERS|(?i:getty(?: images)?|(?:the )?associated press"
    r"|the canadian press|shutterstock|unsplash|pexels|pixabay|istock(?:photo)?|alamy|imagn images|zuma (?:wire|press)"
    r"|wikimedia commons|pa (?:wire|images|media)|gallo images|adobe stock|flickr))"
)
_LEAD_IN = (  # "Staff photo by", "Image:", "Mandatory Credit:", "Courtesy of", "©"
    r"(?i:(?:(?:file|staff|pool) )?(?:photo(?:graph)?s?|images?|illustration|picture)"
    r"(?: by\b| courtesy\b| provided\b| credit\b| source\b| ?[:/])"
    r"|(?:mandatory )?credit(?: image)? ?:|courtesy(?: of\b|:| photo)|©)"
)

# Words in brackets at the end, and what tells whether they are a credit.
_BRACKETED = re.compile(r" ?(?:\(((?:[^()]|\([^()]*+\))++)\)|\[([^][]++)\])\.?$")  # " (Cy Orr)", " [File]."
_CERTAIN_CREDIT = re.compile(
    rf"^{_LEAD_IN}|^Source: ?[A-Z]"  # "Photo by Cy Orr", "Source: NASA"
    r"|^[A-Z][\w.& ]{1,60} photo by [A-Z]"  # "U.S. Army photo by Cy Orr"
    r"|^(?i:file|provided|submitted|supplied|contributed|courtesy|handout)(?:$|[,:/]| (?i:photo|by)\b)"  # "File photo"
    r"|^[A-ZÀ-Þ].*[,/] ?(?i:file(?: photo)?|pool)$"  # "Cy Orr, pool"
    rf"|\bAP Photo|(?:^|/ ?|(?i:via) ){_AGENCY}(?:$| ?[,/])"  # "AP Photo/Cy Orr", "Ansley Police via AP"
)
_AMBIGUOUS_AGENCIES = ("AAP", "ANI", "PTI", "EPA", "EFE", "TNS")  # as in "the Aam Aadmi Party (AAP)"
# "Cy Orr/The Post", "Cy Orr for The Post", "Ansley Zoo via Facebook"
_BYLINE = re.compile(rf"{_NAME}{_OUTLETS}|{_NAME} for {_OUTLET}|{_WORD}.* [Vv]ia \w+")
_BARE_NAME = re.compile(_NAME)
_DIRECTION = re.compile(r"(?i)\b(?:left|right|cent(?:er|re)|top|bottom|above|below|front|back|row|pictured)\b")
_NOT_A_PERSON = re.compile(  # "Ansley University", "Act 2", "Acme Ltd."
    r"\b(?:The|New|North|South|East|West|United|City|County|State|Street|Avenue|Park|Island|Party|Democrat\w*|Republican|"
    r"University|College|School|Museum|Company|Corp|Inc|Group|Part|Act|[A-Z]{2,})\b|\d|\.$"
)

# Credits without brackets. Group 1 of each is the credit.
_UNBRACKETED = (
    re.compile(  # "The pier. Photo by Cy Orr", unless another sentence follows
        rf"(?:(?<=[.!?\"”)|]) (?=[A-Z©])| (?=Credit:|©))({_LEAD_IN}(?!.{{0,100}}?(?<!\b\w)\. )[^!?]{{1,100}}\.?)$"
    ),
    re.compile(rf"(?<![.!?]) ((?:AP Photo|REUTERS|AFP|EPA)/{_NAME}(?:, File)?)$"),  # "The pier REUTERS/Cy Orr"
    re.compile(r" ([A-Z]{8,}/[A-Z]+[a-z]\w*)$"),  # "The pier CYRILORR/AnsleyPost"
    re.compile(rf"(?<=[a-z\d]{{4}}[.!?]) ({_NAME}{_OUTLETS})(?<!\.)$"),  # "The pier. Cy Orr / The Post"
    # "In D.C. Cy Orr/AP"
    re.compile(rf"(?<=[.!?\"”]) ((?:{_NAME} ?/ ?{_AGENCY}|{_AGENCY}/{_NAME})(?:{_OUTLETS})?)$"),
)
_CONTINUES_AS_SENTENCE = re.compile(  # "Photographs by Cy Orr fill the wing."
    rf"^\w+ by (?:{_WORD} )+(?!(?:for|of|via|and|on|from|at|in|with|de|del|van|von|la|courtesy|used)\b)[a-z]+ .*\.$"
)
_SENTENCE_BREAK = re.compile(  # the ". " of "pier. Cy", but not of "Cy J. Orr" or "Sgt. Orr"
    r"(?:(?<![ .][A-Z])(?<!\b[DJMS][rst])(?<!\b(?:Mrs|Sgt|Gov|Sen|Rep|Gen|Col|Cpl|Spc|Rev|Inc))\.|(?<=D\.C)\.|[!?])"
    r"[\"'”’]? (?:[|–—-] )?"
)
_UNMARKED_CREDIT = re.compile(  # "Getty Images", "Submitted photo", "AFP via Getty", "Cy Orr/AP"
    rf"(?:{_AGENCY}|(?i:supplied|submitted|contributed|provided|handout|courtesy|file(?= photo)))(?i: photos?| image)?$"
    rf"|{_AGENCY}(?i: photos?| pic)? ?(?:/|\(|via )|.{{0,150}}(?:/|, | via | \| ) ?{_AGENCY}\b"
)
_FREELANCER = re.compile(rf"{_NAME} for {_OUTLET}")  # "Cy Orr for Ansley Magazine"
_AGENCY_AFTER_BAR = re.compile(rf" [/|] ({_AGENCY})$")  # "Ana Ruiz / Getty Images"
_PLAIN_WORD = re.compile(r"(?<![\w'’.@-])[^\W\d_][\w'’-]*+(?!\.\w)")  # "pier", but not "@cyorr" or "post.com"
_LINKING_WORD = re.compile(
    "for|via|of|the|and|by|from|del?|v[ao]n|der|la|al|photo(?:s|graph)?|images?|files?|pool|courtesy|handout|credit"
    "|screenshot"
)
_AGENCY_NOTE = re.compile(  # what follows the credit in "REUTERS/Cy Orr TPX IMAGES OF THE DAY"
    r" ?(?:TPX IMAGES OF THE DAY|(?:Purchase|Acquire) Licensing Rights(?:, opens new tab)?|ATTENTION EDITORS\b.*"
    r"|\*?MANDATORY CREDIT\*?|\(Released\))$"
)
_LABEL = re.compile(  # "Photo 2 of 4 ", "(2 of 4) ", "2/4 | ", "Caption: "
    r"^(?:(?:Image|Photo|Slide) \d{1,3} (?:of|/) \d{1,3} ?[|:.–—-]?|\(?\d{1,3} of \d{1,3} ?(?:[|:)]| [–—-])"
    r"|\d{1,3} ?/ ?\d{1,3} \||(?:Image |Photo )?[Cc]aption ?[:,]|(?:Image|Photo):) ?"
)

# What cameras, programs and agencies write in a photo's description.
_APP_STAMP = (  # "Processed with VSCO with c1 preset", "Created with GIMP"
    r"(?:(?:Processed|Optimi[sz]ed|Created|Made|Edited|Scanned|Compressed|Converted|(?:Image|File) [a-z]{5,9})"
    r" (?:with|by|using|in) (?:(?i:the |adobe )?(?i:VSCO|JPEGmini|GIMP|Photoshop|Lightroom|Snapseed|Picasa|Canva|MOLDIV"
    r"|Afterlight|Rookie|Repix|Focos|CamScanner|CodeCarvings|ImageMagick|jpeg-recompress)|[A-Z]\w{1,30} v?\d{1,3}\.\d)"
    r"|CREATOR: gd-jpeg|LEAD Technologies Inc)(?:[^.]|\.\S|\. [A-Z]\d){0,80}+\.?"
)
_STAMP = re.compile(
    rf"{_APP_STAMP}|(?:[A-Z]{{2,12}} ){{0,3}}(?:DIGITAL (?:STILL )?CAMERA|CAMERA PICTURES|[CD]SC)"  # "SONY DSC"
    r"|(?i:(?:\w{2,12} )?digital (?:still )?camera|default|untitled|dav|sdr|cof|mde|r?hdr|oznor)"  # as phones write
    r"|(?i:\S{1,99}\.(?:jpe?g|png|heic)|(?:IMG|_?DSC[FN]?|DJI|Exif_JPEG)[_-]?\d{1,15})"  # "a.jpg", "DSC_0001"
    r"|DCIM.{0,99}|Maker:.{1,99}|<[^<>]{1,80}>"  # "DCIM\\100GOPRO", "Maker:L,Date:2017-8-24", "<Samsung S730>"
)
_WRITTEN_DATE = r"[A-Z][A-Za-z]{2,8}\.? \d\d?, \d{4}"  # "March 4, 2024"
_AGENCY_OPENING = re.compile(
    rf"{_WRITTEN_DATE}(?: - [^-]{{1,60}}(?:-\w[^-]{{1,40}})? - |; [^;]{{1,60}}; )"  # "March 4, 2024 - Ansley, Ohio - "
    r"|[A-ZÀ-Þ][A-ZÀ-Þ .,'-]{1,60} [-–] [A-Z][A-Za-z]{2,8} \d\d?(?:, \d{4})?: "  # "ANSLEY, OHIO - MARCH 04: "
    r"|\(\d{6}\) -- .{1,80}? -- |epa\d{8} |TOPSHOT - "  # "(240304) -- ANSLEY, March 4 (Xinhua) -- ", "epa01234567 "
    r"|\((?:EDITOR'?S'? NOTE|EDITORIAL USE)[^()]{0,200}\) "  # "(EDITORS NOTE: Image was converted.) "
)
_AGENCY_CLOSING = re.compile(  # each begins notes that run to the end
    r" -{2,3} Image by\b|(?<=[.!?)]) (?:(?:[A-Z]{2,20} ){1,3}Photo\.|See [A-Z]{2,5} story\b)"  # "... PA Photo."
    rf"|(?<=[.!?]) {_APP_STAMP}$|(?:^| )\(?(?:(?:Issue|Picture) date:|Photo credit should read\b|NOTE TO USER:)"
    r"|(?:^| )(?:[-/*(] ?){0,3}(?:(?:FOR )?EDITORIAL USE ONLY|RESTRICTED TO EDITORIAL|NO (?:RE)?SALES?|NO ARCHIVES?)\b"
)


def photographers_words(description: str | None, article: str = "") -> str | None:
    """Return a photo's embedded description without stamps, credits and an agency's notes, or None if nothing is left.

    The result is one unbroken stretch of the description, with its white space normalised.
    """
    words = one_line(description) or ""
    while opening := _AGENCY_OPENING.match(words):
        words = words[opening.end() :]
    if closing := _AGENCY_CLOSING.search(words):
        words = words[: closing.start()]
    words, _ = split_credit(words, article)
    return None if why_no_caption(words) else words


def why_no_caption(text: str) -> str | None:
    """Return why a build would not take this text as a caption, in words that follow "the caption", or None."""
    text = one_line(text) or ""
    if len(text) > MAX_FIELD_CHARACTERS:
        return f"is over {MAX_FIELD_CHARACTERS:,} characters"
    if is_placeholder(text) or text in SPREADSHEET_ERRORS:
        return f"is only {text}" if text else "is empty"
    caption = without_label(split_credit(text, article=text)[0])
    if is_camera_stamp(caption):
        return "is a camera's or a program's stamp"
    return None if caption else "is only a credit or a label"


def is_camera_stamp(text: str) -> bool:
    """Return whether a text is only what a camera or a program writes where a caption belongs."""
    return _STAMP.fullmatch(text) is not None


def without_label(caption: str) -> str:
    return _LABEL.sub("", caption)


def is_bare_name(credit: str) -> bool:
    """Return whether a credit is only a name, so that taking it for a credit was a guess."""
    return _BARE_NAME.fullmatch(credit) is not None and not _CERTAIN_CREDIT.search(credit)


def split_credit(caption: str, article: str) -> tuple[str, str | None]:
    """Return the caption without its trailing credits, and those credits. A credit alone leaves an empty caption.

    The article tells a photographer from a subject, whose name it has.
    """
    note = _AGENCY_NOTE.search(caption, max(0, len(caption) - _TAIL_CHARACTERS))
    rest = caption[: note.start()].rstrip(" ,") if note else caption
    credits: list[str] = []
    while rest and (parts := _split_last_credit(rest, article)):
        rest = parts[0].rstrip(" |/–—-")
        credits.insert(0, parts[1].strip())
    if not credits:
        return caption, None
    if note:
        credits[-1] += f" {note[0].strip()}"
    return rest, "; ".join(credits)


def _split_last_credit(caption: str, article: str) -> tuple[str, str] | None:
    """Return the words before a caption's last credit and that credit, or None. The surest forms are tried first."""
    tail_start = max(0, len(caption) - _TAIL_CHARACTERS)
    if bracketed := _BRACKETED.search(caption, tail_start):
        before, words = caption[: bracketed.start()], (bracketed[1] or bracketed[2]).strip()
        if _is_bracketed_credit(words, before, article):
            return before, words
    for pattern in _UNBRACKETED:
        credit = pattern.search(caption, tail_start)
        if credit and not _CONTINUES_AS_SENTENCE.match(credit[1]):
            return caption[: credit.start()], credit[1]
    sentence_start = max((gap.end() for gap in _SENTENCE_BREAK.finditer(caption, tail_start)), default=0)
    if sentence_start:
        words = caption[sentence_start:]
        if _is_unmarked_credit(words) or (_FREELANCER.fullmatch(words) and _begins_with_stranger(words, article)):
            return caption[:sentence_start], words
    before, bracket, words = caption.rpartition(")")
    if len(before) > tail_start and _is_unmarked_credit(words.strip()):
        return before + bracket, words
    if not tail_start and not sentence_start and _is_credit_alone(caption, article):
        return "", caption
    credit = _AGENCY_AFTER_BAR.search(caption, tail_start)
    return (caption[: credit.start()], credit[1]) if credit else None


def _is_bracketed_credit(words: str, before: str, article: str) -> bool:
    """Return whether the `words` in a caption's last brackets are a credit. `before` is the rest of the caption."""
    is_abbreviation = words in _AMBIGUOUS_AGENCIES and before[-1:].isalpha()
    if _CERTAIN_CREDIT.search(words) and not is_abbreviation:
        return True
    if _DIRECTION.search(words):  # "(Far Left)"
        return False
    if _BYLINE.fullmatch(words):
        follows_sentence = re.search(r"[.!?][\"'”’)]?$", before) is not None
        return follows_sentence or words.split("/")[0].strip() not in article
    if words in article:
        return False
    if re.search(r"[a-z\d]{4}[.!?]$", before[-5:]) and re.fullmatch(_WORD, words):  # "The pier. (Facebook)"
        return not re.search(r"\d|-|\.$", words)  # but not "(D-Ohio)" or "(Calif.)"
    return is_bare_name(words) and not _NOT_A_PERSON.search(words)


def _has_only_names(text: str) -> bool:
    words = _PLAIN_WORD.findall(text)
    return len(words) < 20 and all(not word.islower() or _LINKING_WORD.fullmatch(word) for word in words)


def _is_unmarked_credit(words: str) -> bool:
    """Return whether the words are such as "Cy Orr/AP". With a full stop, they could be a sentence."""
    return _UNMARKED_CREDIT.match(words) is not None and _has_only_names(words) and not words.endswith(".")


def _begins_with_stranger(words: str, article: str) -> bool:
    """Return whether the words begin with a name that the article lacks, and do not end as a sentence does."""
    name = _BARE_NAME.match(words)
    return name is not None and name[0].split()[-1] not in article and not words.endswith(".")


def _is_credit_alone(caption: str, article: str) -> bool:
    if re.match(_LEAD_IN, caption) and not _CONTINUES_AS_SENTENCE.match(caption):
        return _has_only_names(caption)
    if not _is_unmarked_credit(caption):
        return False
    if re.match(f"{_NAME}(?: ?/| via )", caption) and _begins_with_stranger(caption, article):  # "Cy Orr/AP"
        return True
    return re.match(rf"{_AGENCY}\b|\S+(?: \w+)?$", caption) is not None  # "AP Photo/Cy Orr", "Submitted photo"
