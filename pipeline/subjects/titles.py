"""Reads, from a parsed sentence, what it says a person is: a role, an age or an affiliation."""

from collections.abc import Container, Iterator
from itertools import takewhile
from typing import NamedTuple

from pipeline.subjects.parsing import NOUNS, Doc, Token, children, is_finite_verb

_LONGEST_TITLE = 14  # words
_HONORIFICS = ("Mr", "Mrs", "Ms", "Miss", "Mx")
_JOINERS = ("of", "for", "and", "&", "-", "/", "'s", "’s", "'", "’")  # as in "Board of Education Chair"
_DEGREES = ("PhD", "Ph.D.", "MD", "M.D.", "Jr.", "Sr.")
# Words that end the name of a thing that is named after a person, as in "Dewey Avenue".
NAMESAKES = frozenset(
    """Street St St. Avenue Ave Ave. Boulevard Blvd Blvd. Road Drive Highway Parkway School Elementary Middle High
    Academy College University Center Centre Library Museum Theater Theatre Stadium Foundation Institute Lab Laboratory
    Charter Festival Club Company Award Prize Fellowship Scholarship Act Building Garden""".split()
)
_SIDES = ("left", "right", "center", "centre", "l", "r")
_RELATIONS = ("wife", "husband", "son", "daughter", "mother", "father", "brother", "sister", "partner", "friend")
_PEOPLE = """president director manager owner teacher professor student resident activist officer senator pastor artist
    player mother lawyer scientist worker spokesman member""".split()
_THINGS = "thing place event organization school company program project group department idea time city work".split()
_BODIES = ("Board", "Department", "University", "College", "House", "Chamber", "Office", "Council", "Bureau", "City")
_ALSO_ADJECTIVES = ("senior", "junior", "sophomore", "freshman", "veteran", "native")  # The tagger errs on these.
_ROLE_VERBS = ("serve", "work", "act")  # as in "serves as treasurer"
_APPOINTING_VERBS = ("name", "appoint", "elect", "announce", "choose")  # as in "was named editor"


class Title(NamedTuple):
    words: str
    before_name: bool  # true of "Mayor" in "Mayor Ada Lund", and false of "the mayor" in "Ada Lund, the mayor"


class NameInSentence(NamedTuple):
    doc: Doc
    start: int  # the name's first token
    end: int  # the token after its last
    other_names: Container[int]  # the tokens of other people's names
    dates: Container[int]  # the tokens of dates and times
    places: Container[int]  # the tokens of towns, countries and organisations

    @property
    def head(self) -> Token:
        return self.doc[self.start : self.end].root


def titles_of(name: NameInSentence) -> Iterator[Title]:
    """Yield each title that the sentence gives the person, wherever it stands."""
    before = _title_before(name)
    if len(before) and (before.text.endswith(".") or _may_be_a_person(_head_of(before))):
        yield Title(before.text, before_name=True)
    for words in (*_titles_after(name), _title_introducing(name), *_predicates(name)):
        if words and (shortened := _shortened(words)):
            yield Title(shortened, before_name=False)


def _shortened(title: str) -> str:
    """Drop a long title's last phrases. Return nothing if that does not make it short enough."""
    while len(title.split()) > _LONGEST_TITLE:
        last_phrase = max(title.rfind(f" {word} ") for word in ("and", "in", "at", "on", "for", "with"))
        title = title[: max(0, last_phrase)]
    return title


class Claim(NamedTuple):
    words: str
    role: str = ""  # the word that says what the person is; an affiliation or a relation has none


def claims_about(name: NameInSentence) -> Iterator[Claim]:
    """Yield whatever a caption may be saying that the person is. It errs on the side of yielding too much."""
    doc = name.doc
    if len(before := _title_before(name)):
        yield Claim(before.text, _head_of(before).text)
    yield from (Claim(token.text) for token in doc if token.lemma_ in _RELATIONS)

    # What follows the name is read phrase by phrase, up to a verb or a setting: ", left, 45, of Tulsa, speaks".
    start = name.end
    while start < len(doc):
        first = start
        while start < len(doc) and _only_leads_on(doc[start]):
            start += 1
        phrase = _phrase_from(start, name)
        ends_in_plural = len(phrase) and phrase[-1].tag_ == "NNS" and phrase[-1].is_lower
        if ends_in_plural and (len(phrase) == 1 or phrase[-2].pos_ == "PROPN"):
            phrase = phrase[:-1]  # The tagger often takes a caption's verb, such as "waves", for a noun.
        if not len(phrase) or phrase.end in name.other_names:
            return
        if phrase[0].lower_ in ("of", "from"):
            yield Claim(phrase[1:].text)
        elif doc[start - 1].lower_ in ("is", "was") and _head_of(phrase).pos_ in ("ADJ", "VERB"):
            return  # such as "was pleased by the show"
        elif start == first or phrase[0].pos_ in ("ADP", "CCONJ", "SCONJ") or phrase[0].tag_ in ("VBZ", "VBD", "VBG"):
            return
        else:
            head = _head_of(phrase)
            yield Claim(phrase.text, "" if head.i in name.places and not head.is_lower else head.text)
        start = phrase.end


def _only_leads_on(token: Token) -> bool:
    """Say whether a token stands between a name and what is said of it, as those of ", left, who is" do."""
    is_side = token.lower_ in _SIDES and token.nbor(-1).is_punct
    return is_side or token.lower_ in (",", "(", ")", "-", "–", "who", "is", "was")


def _head_of(phrase: Doc) -> Token:
    """Return the word that names the role: "pitcher" in "a relief pitcher for the Dodgers"."""
    words = [token for token in phrase if not token.is_punct] or list(phrase)
    before_preposition = list(takewhile(lambda token: token.pos_ != "ADP", words)) or words
    # In "Board of Education member" and "Board of Education Chair", the preposition is part of a body's name.
    is_of_a_body = before_preposition[-1].text in _BODIES
    return words[-1] if is_of_a_body else before_preposition[-1]


def _may_be_a_person(word: Token) -> bool:
    """Say whether a noun's vector is about as near to words for people as to words for things.

    This keeps "the team" and "the amount of time" from being titles where the parser has slipped. A small spaCy model
    has no vectors, and passes every word.
    """
    vocabulary = word.vocab
    lexeme = vocabulary[word.lower_]
    if not lexeme.has_vector:
        return True
    like_a_person = max(lexeme.similarity(vocabulary[other]) for other in _PEOPLE)
    like_a_thing = max(lexeme.similarity(vocabulary[other]) for other in _THINGS)
    return bool(like_a_person > like_a_thing - 0.1)


def _modifies_name(token: Token, name: NameInSentence) -> bool:
    """Say whether a token just to the left of a title, or of the name, is part of the title."""
    if token.i in name.other_names or token.i in name.dates:
        return False
    if token.text in _JOINERS:
        return token.i > 0 and _joins_title(token, name)
    if token.pos_ in NOUNS and token.text[0].isupper():
        return True
    if token.i == name.start - 1 and token.text in _ALSO_ADJECTIVES:
        return True
    if token.i == name.start - 1 and token.tag_ == "NN":
        # The parser often fails to attach a role to the name. Only an object is surely none: "in a paper Ada Lund".
        return token.dep_ not in ("dobj", "pobj", "npadvmod") or name.head.is_ancestor(token) or token == name.head.head
    if token.pos_ in (*NOUNS, "ADJ", "NUM") or token.dep_ == "amod":
        return token.dep_ in ("compound", "nmod", "amod", "nummod")
    return False


def _joins_title(joiner: Token, name: NameInSentence) -> bool:
    """Say whether such a word as "of" or a hyphen lies inside a title, as in "Board of Education Chair"."""
    left = joiner.nbor(-1)
    if joiner.i == name.start - 1 or left.i in name.other_names or left.i in name.dates:
        return False
    if joiner.text in ("-", "/"):
        return not left.whitespace_
    if joiner.text == "of" and name.head.is_ancestor(joiner):
        return True
    return left.text[0].isupper() and left.pos_ in NOUNS and joiner.nbor().text[0].isupper()


def _title_before(name: NameInSentence) -> Doc:
    """Read "Board member" from "Board member Rebecca Budd"."""
    doc, first = name.doc, name.start
    while first > 0:
        token = doc[first - 1]
        is_hyphenated = doc[first].text == "-" and not token.whitespace_
        ends_abbreviation = token.text == "." and first > 1 and doc[first - 2].is_title and len(doc[first - 2]) < 5
        if not (is_hyphenated or ends_abbreviation or _modifies_name(token, name)):
            break
        first -= 1
    nothing = doc[0:0]
    if first == name.start:
        return nothing
    title = doc[first : name.start]
    if not doc[first].text[0].isalnum():
        return nothing
    head = _head_of(title)
    # "In Tulsa Ada Lund said" gives no title, and neither does "a smiling Ada Lund".
    is_place = head.i in name.places and first > 0 and doc[first - 1].pos_ == "ADP"
    is_noun = head.pos_ not in ("ADJ", "VERB", "NUM") and head.tag_ != "NNS"
    is_role = (is_noun or head.text in _ALSO_ADJECTIVES) and head.text not in NAMESAKES
    is_honorific = head.text.rstrip(".") in _HONORIFICS or len(head.text.rstrip(".")) < 2
    return title if is_role and not is_place and not is_honorific else nothing


def _phrase_from(start: int, name: NameInSentence) -> Doc:
    """Return the tokens from `start` up to the next punctuation, clause or other person."""
    doc, end = name.doc, start
    while end < len(doc):
        token = doc[end]
        is_break = token.is_punct and token.text not in (*_JOINERS, "#")
        is_dash = token.text == "-" and token.whitespace_
        opens_clause = token.tag_ in ("WP", "WDT", "WRB", "WP$", "TO") or token.dep_ in ("mark", "acl", "advcl")
        if is_break or is_dash or opens_clause or token.i in name.other_names or token.i in name.dates:
            break
        if is_finite_verb(token) and token.is_lower:
            break
        end += 1
    while end > start and doc[end - 1].pos_ not in (*NOUNS, "NUM") and not _ends_a_name(doc[end - 1]):
        end -= 1
    return doc[start:end]


def _ends_a_name(token: Token) -> bool:
    """Say whether it is the end of such a name as the one in "the attorney for Braum’s, said"."""
    return token.tag_ == "POS" and token.doc[token.i + 1 : token.i + 2].text in (",", ".")


def _is_role(phrase: Doc, name: NameInSentence) -> bool:
    """Say whether a phrase is about a person, as "a pitcher for the Dodgers" is, and "Tulsa" or "in May" is not."""
    if not len(phrase) or phrase[0].pos_ in ("ADP", "CCONJ", "SCONJ", "ADV", "AUX") or phrase[0].tag_ == "PRP":
        return False
    if phrase[0].pos_ == "VERB" and phrase[0].dep_ not in ("amod", "compound"):
        return False
    if phrase[:2].text == "one of":
        return len(phrase) > 3
    head = _head_of(phrase)
    if head.tag_ not in ("NN", "NNP") or head.text in NAMESAKES or head.text in _DEGREES:
        return False
    return (head.is_lower or head.i not in name.places) and _may_be_a_person(head)


def _titles_after(name: NameInSentence) -> Iterator[str]:
    """Read "45" and "the mayor" from "Ada Lund, 45, the mayor, said"."""
    doc, comma = name.doc, name.end
    if comma + 1 >= len(doc) or doc[comma].text != ",":
        return
    if doc[comma + 1].is_digit and len(doc[comma + 1]) <= 2 and doc[comma + 2 : comma + 3].text in (",", ".", ""):
        yield doc[comma + 1].text
        comma += 2
    phrase = _phrase_from(comma + 1, name)
    if not _is_role(phrase, name):
        return
    following = doc[phrase.end : phrase.end + 1]
    # In "According to Ada Lund, the plan failed", the phrase is the subject of its own clause.
    is_subject = phrase.root.dep_ in ("nsubj", "nsubjpass") and following.text not in (",", ".", "")
    follows_preposition = name.start > 0 and doc[name.start - 1].pos_ == "ADP"
    if follows_preposition and any(map(is_finite_verb, following)):  # The parser often slips on such a sentence.
        is_subject = True
    # In "Ada Lund, Mayor Bo Poe and others", it is the next person's title.
    is_anothers = phrase.end in name.other_names
    if not is_subject and not is_anothers:
        yield phrase.text


def _title_introducing(name: NameInSentence) -> str:
    """Read "the school's principal" from "the school's principal, Ada Lund, said"."""
    role = name.head.head
    if name.head.dep_ != "appos" or role.i >= name.start or name.doc[name.start - 1].text != ",":
        return ""
    phrase = name.doc[role.left_edge.i : name.start - 1]
    has_other_name = any(token.i in name.other_names or token.text == "," for token in phrase)
    is_common = role.tag_ == "NN" or phrase[0].pos_ == "DET"
    if role.tag_ == "NN" and role.lemma_ not in _RELATIONS and role.left_edge.lower_ == "their":
        return f"the {phrase[1:].text}" if _is_role(phrase[1:], name) and not has_other_name else ""
    if not is_common or has_other_name or phrase[0].tag_ == "PRP$" or not _is_role(phrase, name):
        return ""
    if phrase[0].pos_ == "PROPN":
        return str(phrase.text)
    return str(phrase.text[0].lower() + phrase.text[1:])


def _predicates(name: NameInSentence) -> Iterator[str]:
    """Read "the president of the union" from "Allen is the president of the union", or from "Allen, who is …"."""
    head = name.head
    verbs = [verb for verb in children(head, "relcl") if any(word.tag_ == "WP" for word in children(verb, "nsubj"))]
    if head.dep_ in ("nsubj", "nsubjpass"):
        verbs.append(head.head)
    for verb in verbs:
        auxiliaries = {word.lower_ for word in children(verb, "aux")}
        is_present = verb.tag_ == "VBZ" or auxiliaries in ({"has"}, {"is"})
        # "Was named editor in 2009" may no longer hold, so an appointment counts only if no year is near.
        has_year = any(token.shape_ == "dddd" for token in verb.subtree)
        is_appointed = verb.lemma_ in _APPOINTING_VERBS and bool(children(verb, "auxpass")) and not has_year
        if not (is_present or is_appointed) or children(verb, "neg"):
            continue
        roles = children(verb, "attr", "oprd") if verb.lemma_ == "be" or is_appointed else []
        if verb.lemma_ in _ROLE_VERBS or is_appointed:
            roles += [role for word in children(verb, "prep") if word.text == "as" for role in children(word, "pobj")]
        for role in roles:
            phrase = _phrase_from(role.left_edge.i, name)[: role.right_edge.i + 1 - role.left_edge.i]
            if _is_role(phrase, name):
                yield phrase.text
