"""Makes a photo's brief from its witnesses: who is shown and with what title, and where and when."""

import datetime
import re

from pipeline.drafting.draft import Witnesses
from pipeline.drafting.style import MONTHS, HouseStyle
from pipeline.subjects.evidence import EDITOR, TAGS, Cast, Evidence, Known
from pipeline.subjects.names import folded, name_words
from pipeline.subjects.parsing import children, is_finite_verb, parse
from pipeline.subjects.people import Story
from pipeline.subjects.ranker import STRANGER
from pipeline.subjects.titles import Title
from pipeline.writers.brief import STORY, Part, Subject
from warehouse.items.labels import COMPONENTS, Template

METADATA = "the metadata"
_FEW = 2  # people; in a longer list, a title must be short and stand before the name
_SHORT_TITLE = 3  # words
_HAS_PREPOSITION = re.compile(r"(?i:on|in|at|near|outside|inside|during|before|after|last|this|next|earlier) ")
# "Monday", "Nov. 5" and "5 November", but not "November 2024".
_DAY = re.compile(r"(?i:(?:mon|tues|wednes|thurs|fri|satur|sun)day)|^[A-Z][a-z]{2,8}\.? \d\d?(?!\d)|^\d\d? [A-Z]")
_VENUE = re.compile(
    r"\b(?:Hall|Cent(?:er|re)|School|Church|Park|Stadium|Arena|Library|Museum|Capitol|Court(?:house)?|University|Hotel"
    r"|College|Theat(?:er|re)|Hospital|Station|Airport|Harbou?r|Pier|Terminal|Market)\b"
)
# Words that mark a note as meant for the desk: "CHECK SPELLING", "do not use before Friday", "name TK", "w/ sign".
_FOR_THE_DESK = re.compile(
    r"\b(?:CHECK|TK|TBC|TBD|XX+|CQ|NB)\b|\?\?|\bw/|(?i:\b(?:do not|don['’]t|please|pls|embargo(?:ed)?|not for"
    r"|check spelling|off the record)\b)"
)


def who_is_shown(witnesses: Witnesses, cast: Cast) -> Evidence | None:
    """Return the answer of the best witness that has one."""
    if witnesses.who and folded(witnesses.who):  # An answer without a word, such as a comma, is none.
        return cast.from_editor(witnesses.who)
    if witnesses.tags and (people := cast.from_tags(witnesses.tags.names)):
        if witnesses.tags.left_to_right and len(people) == len(witnesses.tags.names):
            return Evidence(people, TAGS, left_to_right=True)
        # The tags say who is there, and a note may add in which order.
        noted = cast.from_note(witnesses.note or "")
        if noted.left_to_right and set(noted.people) == set(people):
            return noted._replace(source=TAGS)
        return Evidence(people, TAGS)
    others = [cast.from_note(witnesses.note)] if witnesses.note else []
    others += [cast.from_keywords(witnesses.keywords), cast.from_file_name(witnesses.file_name)]
    return next((evidence for evidence in others if evidence.people), None)


def _title_of(known: Known, story: Story) -> tuple[Title, str, str | None] | None:
    """Return a person's title with its source and sentence. The story's words come first."""
    titles = story.people[known.person].titles if known.person is not None else []
    roles = [(title, span) for title, span in titles if not title.words.isdigit()]
    roles.sort(key=lambda pair: pair[0].words in ("Dr.", "Prof."))  # these say less than any other
    if roles:
        title, (start, end) = roles[0]
        return title, STORY, story.text[start:end]
    if known.own_title:
        return Title(known.own_title, before_name=False), TAGS, None
    if known.entry and (words := known.entry.title):
        is_short = len(words.split()) <= _SHORT_TITLE and name_words(words) == words.rstrip(".").split()
        return Title(words, before_name=is_short or words.endswith(".")), known.entry.source, None
    return None


def _introduced(known: Known, story: Story, source: str, *, is_in_long_list: bool) -> list[Part]:
    """Return "Mayor Ada Lund", or "Ada Lund, the harbor master,". `source` is the witness of the name."""
    name = Part(known.name, "who", source)
    if known_title := _title_of(known, story):
        title, title_source, sentence = known_title
        part = Part(title.words, "title", title_source, sentence)
        if title.before_name and not (is_in_long_list and len(title.words.split()) > _SHORT_TITLE):
            return [_in_lower_case(part, story), Part(" "), name]
        if not title.before_name and not is_in_long_list:
            return [name, Part(", "), part, Part(",")]
    return [name]


def _in_lower_case(title: Part, story: Story) -> Part:
    """Undo the capital that "Ferry captain" has only because it opens the story's sentence."""
    first, *others = title.text.split()
    opens_sentence = bool(title.sentence and title.sentence.startswith(title.text))
    is_common = bool(others) and others[0].islower() and re.search(rf"\b{re.escape(first.lower())}\b", story.text)
    return title._replace(text=" ".join([first.lower(), *others])) if opens_sentence and is_common else title


def subject_of(evidence: Evidence, story: Story) -> Subject:
    """Put the people's names and titles in the form that opens a sentence."""
    people = evidence.people
    option = next((known.person for known in people if known.person is not None), STRANGER)
    if evidence.words:
        (doc,) = parse([evidence.words], story.spacy_model)
        head = doc[:].root
        is_plural = head.tag_ in ("NNS", "NNPS") or bool(children(head, "conj"))
        closing = [Part(",")] if evidence.words.count(",") == 1 and not evidence.words.endswith(",") else []
        return Subject(option, (Part(evidence.words, "who", EDITOR), *closing), people, is_plural, is_given=True)

    is_long_list = len(people) > _FEW
    parts = [Part("From left, ", "who", evidence.source)] if evidence.left_to_right and is_long_list else []
    for index, known in enumerate(people):
        if index > 0:
            parts.append(Part(" and " if index == len(people) - 1 else ", "))
        parts += _introduced(known, story, evidence.source, is_in_long_list=is_long_list)
        if index == 0 and evidence.left_to_right and len(people) == _FEW:
            if parts[-1].text == ",":
                parts.pop()
            parts += [Part(", "), Part("left", "who", evidence.source), Part(",")]
    if parts[0].kind == "title":
        parts[0] = parts[0]._replace(text=parts[0].text[0].upper() + parts[0].text[1:])
    return Subject(option, tuple(parts), people, is_plural=len(people) > 1, is_given=True)


def when_phrase(when: str, style: HouseStyle) -> str:
    """Return "on March 5, 2024" for 2024-03-05, "on Monday" for "Monday", and "last week" as it is."""
    try:
        return f"on {style.date(datetime.date.fromisoformat(when))}"
    except ValueError:
        pass
    if _HAS_PREPOSITION.match(when):
        return when
    if _DAY.search(when):
        return f"on {when}"
    is_month_or_year = when.partition(" ")[0] in MONTHS or re.fullmatch(r"\d{4}", when)
    return f"in {when}" if is_month_or_year else when


def where_phrase(where: str) -> str:
    if _HAS_PREPOSITION.match(where):
        return where
    return f"at {where}" if _VENUE.search(where.partition(",")[0]) else f"in {where}"


def facts_of(witnesses: Witnesses, template: Template | None, style: HouseStyle) -> dict[str, Part]:
    """Return the known event, place and date: the editor's, or else the metadata's if the template allows it."""
    wanted = {name for index, name in enumerate(COMPONENTS) if template is None or template[index]}
    facts = {}
    if witnesses.event and "misc" in wanted:
        article = "" if re.match("(?i:the|an?) ", witnesses.event) else "the "
        facts["event"] = Part(f"during {article}{witnesses.event}", "event", METADATA)
    if witnesses.where:
        facts["where"] = Part(where_phrase(witnesses.where), "where", EDITOR)
    elif witnesses.place and "where" in wanted:
        facts["where"] = Part(where_phrase(style.place(witnesses.place)), "where", METADATA)
    if witnesses.when:
        facts["when"] = Part(when_phrase(witnesses.when, style), "when", EDITOR)
    elif witnesses.taken and "when" in wanted:
        facts["when"] = Part(when_phrase(witnesses.taken, style), "when", METADATA)
    return facts


def is_a_caption(note: str, spacy_model: str) -> bool:
    """Say whether a photographer's note is a sentence for readers, and not jottings or a message to the desk."""
    if len(note.split()) < 3 or note[0].islower() or _FOR_THE_DESK.search(note):
        return False
    (doc,) = parse([note], spacy_model)
    has_clause = any(is_finite_verb(token) for token in doc) and any(token.dep_.startswith("nsubj") for token in doc)
    # A caption's verb is often taken for a noun, as "march" is in "Protesters march through Jackson."
    return has_clause or note.endswith((".", ".”", '."'))
