"""Finds a story's people: each one's whole name, all their mentions, and the titles that the story gives them."""

import datetime
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from pipeline.subjects.names import Person, Span, is_same_person, name_words
from pipeline.subjects.parsing import NOUNS, Doc, Token, parse
from pipeline.subjects.titles import NAMESAKES, NameInSentence, titles_of
from warehouse.items.labels import ArticleLabels, Mention

MAX_PEOPLE = 200
_LONGEST_NAME = 4  # words
_NO_NAME = re.compile(r"[\d@/(,:]|^[A-Z ]+$")  # such as "Ward 2" or a heading in capitals
_OPENERS = ("later", "earlier", "then", "now", "but", "and", "when", "while", "after", "before", "today", "meanwhile")
# spaCy wrongly ends a sentence at these.
_RANKS = ("Pfc.", "Pvt.", "Spc.", "Cpl.", "Sgt.", "Lt.", "Capt.", "Maj.", "Col.", "Cmdr.", "Det.", "Supt.")
_WORD = re.compile(r"[^\W\da-z]\w+")  # a capitalised one
_SPEAKER = re.compile(r"\b([A-Z]\w+) (?:said|says|told|added|explained)|said ([A-Z]\w+)")  # "Lund said" or "said Lund"
_SPEECH = {"say", "tell", "add", "explain", "ask", "recall", "note", "argue", "write", "believe", "think"}
_PLACE_PREPOSITIONS = ("at", "in", "near", "inside", "outside", "through", "along")
# "By Bo Finch", "Photos by Di Marsh" and "Di Marsh contributed to this report".
_CREDIT = re.compile(
    r"^\W{0,3}by |\b(?:photos?|photographs?|photography|story|reporting|video) by |\bcontributed\b", re.I
)


@dataclass(frozen=True)
class Sentence:
    """A parsed sentence of a text, with the entities that were found in it."""

    doc: Doc
    start: int  # its first character in the text
    mentions: list[Mention]

    @property
    def span(self) -> Span:
        return self.start, self.start + len(self.doc.text)

    def tokens(self, start: int, end: int) -> Doc:
        return self.doc.char_span(start - self.start, end - self.start, alignment_mode="expand")

    def _indices(self, spans: Sequence[Span | Mention]) -> set[int]:
        return {token.i for span in spans for token in self.tokens(span[0], span[1])}

    def name_at(self, name: Span, names: Sequence[Span]) -> NameInSentence:
        """Return the person at `name`, among the `names` of everyone in this sentence."""
        tokens = self.tokens(*name)
        others = self._indices([span for span in names if span != name])
        # spaCy takes an age for a date, so a date must have more than two characters.
        times = [mention for mention in self.mentions if mention.component == "when" and len(mention.text) > 2]
        places = [mention for mention in self.mentions if mention.label in ("GPE", "LOC", "FAC", "ORG")]
        return NameInSentence(self.doc, tokens.start, tokens.end, others, self._indices(times), self._indices(places))


def _is_name_word(token: Token) -> bool:
    return token.text[0].isupper() and not token.is_stop and not token.is_upper and token.pos_ in NOUNS


def _speaks(token: Token) -> bool:
    return token.dep_ == "nsubj" and token.head.lemma_ in _SPEECH


def _whole_name(tokens: Doc) -> Doc:
    """Drop an article, a possessive or a degree, and add a surname that spaCy has left out, as in "Tim O’Connor"."""
    doc, start, end = tokens.doc, tokens.start, tokens.end
    while start < end and (doc[start].is_lower or doc[start].lower_ in _OPENERS):
        start += 1
    while end > start and (not doc[end - 1].text[0].isalpha() or doc[end - 1].text == "PhD"):
        end -= 1
    is_capitalised_next = end < len(doc) and doc[end].text[0].isupper() and not doc[end].is_stop
    if end - start == 1 and is_capitalised_next and not doc[end].is_upper and doc[start].head == doc[end]:
        end += 1
    return doc[start:end]


def _names_a_namesake(name: Doc) -> bool:
    """Say whether these words are, or begin, such a name as "Horace Mann Elementary" or "Dewey Avenue"."""
    following = takewhile(lambda token: token.text[0].isupper(), name.doc[name.end : name.end + 3])
    return any(token.text in NAMESAKES for token in (*name[1:], *following))


def _is_used_as_a_thing(name: Doc) -> bool:
    """Say whether the sentence has it as in "at Cesar Chavez" or "the Ada Lund fund"."""
    head = name.root
    if head.dep_ == "pobj" and head.head.lower_ in _PLACE_PREPOSITIONS:
        return True
    follows_article = name.start > 0 and name.doc[name.start - 1].lower_ in ("the", "a", "an")
    return follows_article or (head.dep_ == "compound" and head.head.i == name.end)


def _is_credit(name: Doc) -> bool:
    """Say whether the name is a byline, a photo credit or a signature."""
    sentence = name.doc
    credit = _CREDIT.search(sentence.text)
    if credit and (abs(credit.end() - name.start_char) <= 1 or credit.start() == name.end_char + 1):
        return len(sentence) < 16 or credit.start() > 0  # A long sentence that opens with "By" is no byline.
    return len(sentence) <= len(name) + 1


def _names(sentences: Sequence[Sentence]) -> list[str]:
    """Return the full names that the story uses as a person's more often than in another way."""
    votes: Counter[str] = Counter()
    speakers: set[str] = set()
    namesakes = []
    for sentence in sentences:
        speakers |= {token.text for token in sentence.doc if _speaks(token) and _is_name_word(token)}
        for mention in sentence.mentions:
            name = _whole_name(sentence.tokens(mention.start, mention.end))
            if not len(name):
                continue
            if mention.label == "PERSON" and _speaks(name.root):
                votes[name.text] += 3
            elif _names_a_namesake(name):
                votes[name.text] -= 2
                namesakes.append(name.text)
            elif mention.label != "PERSON" or _is_used_as_a_thing(name) or _is_credit(name):
                votes[name.text] -= 1
            else:
                votes[name.text] += 1
    # "John Rex" is mostly the school in a story that keeps writing of "John Rex Elementary".
    for namesake in namesakes:
        votes.subtract([name for name in votes if namesake.startswith(f"{name} ")])
    plausible = [name for name in votes if 1 < len(name_words(name)) <= _LONGEST_NAME and not _NO_NAME.search(name)]
    names = [name for name in plausible if votes[name] > 0]
    # A tie is enough for "Ana Ortiz Lund" if "Ortiz Lund" has won.
    names += [name for name in plausible if votes[name] == 0 and name.partition(" ")[2] in names]

    # Someone who speaks is a person, though spaCy may have taken their full name for a firm or a part of a title.
    known_words = {word for name in names for word in name_words(name)}
    for surname in sorted(speakers - known_words):
        if name := _full_name_ending_in(surname, sentences):
            names.append(name)
    return [name for name in names if not _is_title_and_surname(name, names, sentences)]


def _is_title_and_surname(name: str, names: Sequence[str], sentences: Sequence[Sentence]) -> bool:
    """Say whether it is such as "Principal Starr", in a story that has Sue Starr and the word "principal"."""
    first, *_, surname = name_words(name)
    if not any(other != name and name_words(other)[-1] == surname for other in names):
        return False
    return any(token.text == first.lower() and token.pos_ == "NOUN" for sentence in sentences for token in sentence.doc)


def _full_name_ending_in(surname: str, sentences: Sequence[Sentence]) -> str | None:
    """Find "Shailesh Chandrasekharan" in a story that later has "Chandrasekharan said"."""
    uses = [token for sentence in sentences for token in sentence.doc if token.text == surname]
    if surname in NAMESAKES or any(_is_used_as_a_thing(token.doc[token.i : token.i + 1]) for token in uses):
        return None
    after_a_name = [token for token in uses if token.i > 0 and _is_name_word(token.nbor(-1))]
    # "State Department said" is no person, since the story never goes on with the last word alone.
    if not after_a_name or len(after_a_name) == len(uses):
        return None
    last = after_a_name[0]
    name = last.doc[last.i - 1 : last.i + 1].text
    return name if len(name_words(name)) == 2 else None


def _group(names: Sequence[str]) -> tuple[list[Person], dict[str, Person]]:
    """Return one person for each set of names that agree, and the person for each spelling of a full name."""
    people: list[Person] = []
    spellings: dict[str, Person] = {}
    for name in sorted(names, key=lambda name: -len(name_words(name))):  # A person is known by their fullest name.
        words = name_words(name)
        person = next((other for other in people if is_same_person(other.words, words)), None)
        if person is None:
            if len(people) == MAX_PEOPLE:
                continue
            person = Person(name)
            people.append(person)
        spellings[name] = person
    return people, spellings


def _add_mentions(text: str, labels: ArticleLabels, people: list[Person], spellings: dict[str, Person]) -> None:
    """Fill in each person's mentions. A lone name belongs to whoever last had it, or else to the first who will."""
    owners = {word: person for person in reversed(people) for word in (person.words[0], person.words[-1])}
    # A name inside a longer one, as in Reed Street, is no mention.
    longer = [mention for mention in labels.mentions if mention.label != "PERSON" and " " in mention.text]
    inside = {character for mention in longer for character in range(mention.start, mention.end)}
    wanted = sorted([*spellings, *owners], key=len, reverse=True)
    for match in re.finditer(rf"(?<!\w)(?:{'|'.join(map(re.escape, wanted))})(?!\w)", text):
        if person := spellings.get(match.group()):
            owners[person.words[0]] = owners[person.words[-1]] = person
            if person.introduction == (0, 0):
                person.introduction = match.span()
            person.mentions.append(match.span())
        elif match.start() not in inside:
            owners[match.group()].mentions.append(match.span())


def _add_titles(sentences: Sequence[Sentence], people: Sequence[Person]) -> None:
    for sentence in sentences:
        start, end = sentence.span
        here = [(span, person) for person in people for span in person.mentions if start <= span[0] < span[1] <= end]
        names = [span for span, _ in here]
        for span, person in here:
            person.titles += [(title, sentence.span) for title in titles_of(sentence.name_at(span, names))]


def _parse_story(text: str, labels: ArticleLabels, spacy_model: str) -> list[Sentence]:
    """Parse the sentences that may have a name. A heading in title case is left out, since all its words look so."""
    spans: list[Span] = []
    for start, end in labels.sentences:
        if spans and text.endswith(_RANKS, *spans[-1]):
            start, _ = spans.pop()
        spans.append((start, end))
    # A sentence is worth parsing if it has a word of someone's name. spaCy misses some names, even of those who speak.
    clues = {word for mention in labels.mentions if mention.label == "PERSON" for word in _WORD.findall(mention.text)}
    clues |= {before or after for before, after in _SPEAKER.findall(text)}
    wanted = []
    for start, end in spans:
        mentions = [mention for mention in labels.mentions if start <= mention.start and mention.end <= end]
        words = [word for word in text[start:end].split() if len(word) > 3]
        is_heading = len(words) > 2 and all(not word.islower() for word in words) and text[end - 1] != "."
        if not is_heading and clues.intersection(_WORD.findall(text, start, end)):
            wanted.append((start, end, mentions))
    docs = parse((text[start:end] for start, end, _ in wanted), spacy_model)
    return [Sentence(doc, start, mentions) for doc, (start, _, mentions) in zip(docs, wanted, strict=True)]


def find_people(text: str, labels: ArticleLabels, spacy_model: str) -> list[Person]:
    """Return the story's people, in the order of their first mentions."""
    sentences = _parse_story(text, labels, spacy_model)
    people, spellings = _group(_names(sentences))
    if not people:
        return []
    _add_mentions(text, labels, people, spellings)
    people = [person for person in people if person.introduction != (0, 0)]
    _add_titles(sentences, people)
    return sorted(people, key=lambda person: person.mentions[0])


@dataclass(frozen=True)
class Story:
    """An article, with what is known of it before any photo is looked at."""

    text: str  # the headline, if there is one, and then a paragraph a line
    labels: ArticleLabels
    has_headline: bool
    spacy_model: str
    date: datetime.date | None = None  # of publication

    @cached_property
    def people(self) -> list[Person]:
        return find_people(self.text, self.labels, self.spacy_model)

    def sentence_at(self, character: int) -> str:
        index = bisect_right(self.labels.sentences, character, key=lambda span: span[0])
        start, end = self.labels.sentences[max(0, index - 1)]
        return self.text[start:end]

    def offset_after(self, paragraphs: int | None) -> int:
        """Return the character that follows a photo which has this many paragraphs before it."""
        lines = (paragraphs or 0) + (1 if self.has_headline else 0)
        return sum(len(line) + 1 for line in self.text.split("\n")[:lines])
