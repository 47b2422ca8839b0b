"""Works out who is shown from what people have said: the editor, tags, a note, keywords and the file's name.

No face is recognised. A name counts only if it is in a field that is meant for names, or if it is that of someone in
the story or the roster.
"""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import NamedTuple

from pipeline.labels import label_captions
from pipeline.reading.clean import SPREADSHEET_ERRORS, is_placeholder, one_line
from pipeline.reading.tables import MissingHeader, Row, read_table
from pipeline.subjects.names import folded, name_words
from pipeline.subjects.parsing import is_ordinary_word, parse
from pipeline.subjects.people import Story
from warehouse.errors import JoganicError

EDITOR, TAGS, NOTE, KEYWORD, FILE_NAME = "the editor", "the tags", "the note", "a keyword", "the file's name"
MAX_ROSTER = 100_000  # rows
_ALIKE = 0.85  # difflib's ratio at which two spellings are taken for one name
_ROSTER_COLUMNS = ("name", "title", "number", "spellings")
# "L-R", "left to right" and "from left".
_LEFT_TO_RIGHT = re.compile(r"\b(?:l|left)\W{0,3}(?:to)?\W{0,3}(?:r|right)\b|\bfrom (?:the )?left\b", re.IGNORECASE)
_PLACE_WORDS = ("in", "at", "on", "near", "through", "into", "outside", "across", "along", "down")


class RosterEntry(NamedTuple):
    name: str
    title: str = ""
    number: str = ""  # on a shirt
    spellings: tuple[str, ...] = ()
    source: str = "the roster"


def _roster_cell(row: Row, column: str) -> str:
    """Return a cell as a caption may show it. One that stands for nothing, such as "N/A", is empty."""
    text = one_line(row.cells.get(column)) or ""
    return "" if is_placeholder(text) or text in SPREADSHEET_ERRORS else text


def read_roster(path: Path, encoding: str = "") -> tuple[RosterEntry, ...]:
    entries = []
    try:
        for row in read_table(path, _ROSTER_COLUMNS, lambda names: "name" in names, encoding):
            name, title, number, spellings = (_roster_cell(row, column) for column in _ROSTER_COLUMNS)
            if row.has_extra_cells:
                raise JoganicError(f"Row {row.number} of {path} has more cells than the header. Quote its commas.")
            if not any(letter.isalpha() for letter in name):
                raise JoganicError(f"Row {row.number} of {path} has no name. Give it one, or delete the row.")
            others = tuple(filter(None, map(str.strip, re.split("[;|]", spellings))))
            entries.append(RosterEntry(name, title, number.removeprefix("#").removesuffix(".0"), others))
            if len(entries) > MAX_ROSTER:
                raise JoganicError(f"--roster {path} has more than {MAX_ROSTER:,} rows. Give a shorter one.")
    except MissingHeader:
        raise JoganicError(f"--roster {path} needs a header with the column name, and title for titles.") from None
    return tuple(entries)


class Known(NamedTuple):
    """Someone who is in the story, in the roster or in both, or whom only the photo names."""

    name: str
    person: int | None = None  # an index of the story's people
    entry: RosterEntry | None = None
    own_title: str = ""  # a title that came with the name, as in the tag "Cy Orr, ferry captain"


class Evidence(NamedTuple):
    """Who is shown, according to one witness."""

    people: tuple[Known, ...]
    source: str  # the witness, such as `TAGS`
    left_to_right: bool = False  # whether `people` are in the order in which they stand
    words: str = ""  # the editor's own words for them, if those are more than names


@dataclass(frozen=True)
class Cast:
    """Everyone whom a photo of this story might be matched to."""

    story: Story
    known: list[Known]  # the story's people at their own indices, and then the rest of the roster

    @classmethod
    def of(cls, story: Story, roster: Sequence[RosterEntry]) -> "Cast":
        entries: dict[str, RosterEntry] = {}
        for entry in roster:
            for spelling in (entry.name, *entry.spellings):
                entries.setdefault(_plain_name(spelling), entry)
        names = [person.name for person in story.people]
        in_story = [Known(name, index, entries.get(_plain_name(name))) for index, name in enumerate(names)]
        taken = {known.entry for known in in_story}
        return cls(story, in_story + [Known(entry.name, None, entry) for entry in roster if entry not in taken])

    @property
    def _in_story(self) -> list[Known]:
        return [known for known in self.known if known.person is not None]

    def by_name(self, name: str) -> Known | None:
        return next((known for known in self.known if _plain_name(name) in _plain_names(known)), None)

    def _near_spelling(self, name: str) -> Known | None:
        in_story = {_plain_name(known.name): known for known in self._in_story}
        close = difflib.get_close_matches(_plain_name(name), in_story, n=1, cutoff=_ALIKE)
        return in_story[close[0]] if close else None

    def _by_surname(self, word: str) -> Known | None:
        """Return the only person of the story with this surname, unless the word means something else in it too."""
        matches = [known for known in self._in_story if _plain_name(known.name).endswith(f" {word}")]
        is_place = word in (folded(mention.text) for mention in self.story.labels.mentions if mention.label == "GPE")
        if len(matches) != 1 or (is_place and re.search(rf"(?i)\bin {re.escape(word)}\b(?!['’])", self.story.text)):
            return None
        return matches[0]

    def _by_first_name(self, word: str) -> Known | None:
        matches = [known for known in self._in_story if _plain_name(known.name).startswith(f"{word} ")]
        return matches[0] if len(matches) == 1 else None

    def _named(self, name: str) -> Known:
        """Return the known person of this name, or a new one. A near match in the story keeps this spelling."""
        if known := self.by_name(name) or self._by_surname(folded(name)):
            return known
        if name.isupper() or name.islower():
            name = name.title()
        near = self._near_spelling(name)
        return near._replace(name=name) if near else Known(name)

    def from_tags(self, tags: Iterable[str]) -> tuple[Known, ...]:
        return _distinct(known for tag in tags for known in self._in_tag(tag))

    def _in_tag(self, tag: str) -> list[Known]:
        """Read "Ada Lund", "Lund, Ada", "Ada Lund, mayor" or "Ada Lund, Bo Poe"."""
        pieces = [piece.strip() for piece in re.split(r"[;,]| and | & ", tag) if piece.strip()]
        suffixes = [piece for piece in pieces if not name_words(piece) and piece[0].isupper()]  # such as "Jr."
        pieces = [piece for piece in pieces if piece not in suffixes]
        if len(pieces) < 2:
            return [self._named(tag.strip(" ,;"))] if pieces else []
        surname_last = " ".join([pieces[1], pieces[0], *suffixes])
        if len(pieces) == 2 and (known := self.by_name(surname_last)):
            return [known]
        are_all_known = all(self.by_name(piece) or self._by_surname(folded(piece)) for piece in pieces)
        if are_all_known or self._are_full_names(pieces):
            return [self._named(piece) for piece in pieces]
        is_title = pieces[1].islower() or self.by_name(pieces[0]) or " " in pieces[1]
        if is_title and " " in pieces[0]:
            return [self._named(pieces[0])._replace(own_title=", ".join(pieces[1:]))]
        return [self._named(surname_last)]

    def _are_full_names(self, pieces: Sequence[str]) -> bool:
        unknown = [piece for piece in pieces if not self.by_name(piece)]
        return all(len(name_words(name)) > 1 and _is_person_to_spacy(name, self.story.spacy_model) for name in unknown)

    def from_editor(self, who: str) -> Evidence:
        """Read the editor's answer. Words that are not just known names, such as "Two firefighters", are kept."""
        pieces = [piece.strip() for piece in re.split(r",| and | & ", who) if piece.strip()]
        people = [self.by_name(piece) or self._by_surname(folded(piece)) for piece in pieces]
        if all(people):
            return Evidence(_distinct(filter(None, people)), EDITOR)
        return Evidence(self.in_text(who), EDITOR, words=who)

    def in_text(self, text: str) -> tuple[Known, ...]:
        """Return those whom a note names in full, by one name or by a shirt number, in any case and in its order."""
        words = folded(re.sub(r"['’][sS]\b", "", text))
        matches = list(self._full_names(words))
        taken = {word for _, known in matches for word in _plain_name(known.name).split()}
        for match in re.finditer(r"\w+", words):
            known = self._by_surname(match.group()) or self._by_first_name(match.group())
            if known and match.group() not in taken and self._is_used_as_a_name(match.group(), text):
                matches.append((match.start(), known))
        for number in re.finditer(r"(?:#|\b[Nn]o\. ?)(\d{1,3})\b", text):  # "#18" or "No. 18"
            wearers = [known for known in self.known if known.entry and known.entry.number == number[1]]
            in_story = [known for known in wearers if known.person is not None]
            if len(in_story or wearers) == 1:
                matches.append((len(folded(text[: number.start()])), (in_story or wearers)[0]))
        return _distinct(known for _, known in sorted(matches, key=lambda pair: pair[0]))

    def _full_names(self, words: str) -> Iterator[tuple[int, Known]]:
        """Yield each person whose full name is in these folded words, with the character at which it starts."""
        for known in self.known:
            for plain_name in _plain_names(known):
                if " " in plain_name and (start := f" {words} ".find(f" {plain_name} ")) >= 0:
                    yield start, known

    def _is_used_as_a_name(self, surname: str, text: str) -> bool:
        """Tell "serna w/ sign" and "Brown speaks" from "march through Jackson" and "Brown water"."""
        (doc,) = parse([text], self.story.spacy_model)
        token = next((token for token in doc if folded(token.text) == surname), None)
        if token is None or (token.i > 0 and token.nbor(-1).lower_ in (*_PLACE_WORDS, "the", "a")):
            return False
        before = doc[max(0, token.i - 1) : token.i]
        follows_a_name = len(before) and before[0].is_title and before[0].pos_ == "PROPN"
        if follows_a_name and _is_person_to_spacy(f"{before.text} {token.text}", self.story.spacy_model):
            return False  # it is someone else of that surname
        following = doc[token.i + 1 : token.i + 2]
        describes_next = len(following) and following[0].pos_ in ("NOUN", "PROPN") and following[0].is_alpha
        if is_ordinary_word(surname, self.story.spacy_model):
            return not describes_next and (token.is_title or token.is_upper)
        return not (describes_next and following[0].is_title)

    def from_note(self, note: str) -> Evidence:
        people = self.in_text(note)
        return Evidence(people, NOTE, left_to_right=len(people) > 1 and bool(_LEFT_TO_RIGHT.search(note)))

    def from_keywords(self, keywords: Iterable[str]) -> Evidence:
        people = []
        for keyword in keywords:
            leaf = re.split(r"[|/>]", keyword)[-1]  # as in "People|Cy Orr"
            last, _, first = leaf.partition(",")
            known = self.by_name(leaf) or self.by_name(f"{first} {last}") or self._lone_surname(folded(leaf))
            people.append(known or self._in_headline(leaf))
        return Evidence(_distinct(filter(None, people)), KEYWORD)

    def _in_headline(self, name: str) -> Known | None:
        """Find someone whom only the headline names in full. Its capitals keep it from the search for people."""
        headline = self.story.text.partition("\n")[0]
        match = re.search(rf"\b{re.escape(name.strip())}\b", headline, re.IGNORECASE)
        if match and len(name_words(match.group())) > 1 and _is_person_to_spacy(match.group(), self.story.spacy_model):
            return Known(match.group())
        return None

    def from_file_name(self, name: str) -> Evidence:
        """Read "Oraynab_Jwayyed_01.jpg", "AdaLund.jpg" or "0412-lund-portrait.jpg"."""
        stem = re.sub(r"\d+", " ", PurePath(name).stem)
        for words in (folded(stem), folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem))):
            if matches := sorted(self._full_names(words), key=lambda pair: pair[0]):
                return Evidence(_distinct(known for _, known in matches), FILE_NAME)
        return Evidence(_distinct(filter(None, map(self._lone_surname, words.split()))), FILE_NAME)

    def _lone_surname(self, word: str) -> Known | None:
        """Look up a surname that has no sentence around it. An ordinary word, such as "park", does not count."""
        known = self._by_surname(word)
        if known is None or is_ordinary_word(word, self.story.spacy_model):
            return None
        return None if re.search(rf"\b{re.escape(word)}\b", self.story.text) else known


def _is_person_to_spacy(words: str, spacy_model: str) -> bool:
    (labels,) = label_captions([f"{words} said so."], spacy_model)
    return any(mention.label == "PERSON" and mention.text == words for mention in labels.mentions)


def _plain_name(name: str) -> str:
    """Return a name without case, accents, initials and honorifics."""
    return " ".join(word for word in folded(name).split() if len(word) > 1 and name_words(word.title()))


def _plain_names(known: Known) -> list[str]:
    others = (known.entry.name, *known.entry.spellings) if known.entry else ()
    return [_plain_name(spelling) for spelling in (known.name, *others)]


def _distinct(people: Iterable[Known]) -> tuple[Known, ...]:
    return tuple({_plain_name(known.name): known for known in people}.values())
