"""A photo's description, as a note to draft from."""

import dataclasses
import re
from collections import Counter

from pipeline.drafting.draft import Draft, DraftRequest
from pipeline.drafting.mending import with_full_names
from pipeline.drafting.repair import endings
from pipeline.drafting.sentences import joined, where_phrase
from pipeline.drafting.tagged import checked, names_just
from pipeline.drafting.trace import contains
from pipeline.labels import label_captions
from pipeline.reading.credits import split_credit
from pipeline.subjects.people import find_people, name_words
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels
from warehouse.items.photos import People

_BY_CAMERA = re.compile(r"(?i:digital (?:still )?camera|^(?:default|sony dsc|untitled|dcim\b.{0,99}|\S{1,99}\.jpe?g)$)")
_SHORTEST = 4  # words of a sentence


class Note:
    def __init__(self, description: str | None, text: str, article: ArticleLabels, spacy_model: str) -> None:
        self._cast, self._spacy_model = find_people(text, article), spacy_model
        words = "" if _BY_CAMERA.search(description or "") else split_credit(description or "", text)[0]
        self._words = with_full_names(words, self._cast)
        self._labels: CaptionLabels = next(iter(label_captions([self._words], spacy_model)))

    @property
    def people(self) -> People | None:
        """The story's people whom it names, in any case of letters, and others whom it names in full."""
        surnames = Counter(each.words[-1] for each in self._cast)
        names = [each.text for each in self._labels.mentions if each.label == "PERSON"]
        own = [each.name for each in self._cast if len(each.words) > 1 and contains(self._words, each.name)]
        others = [name for name in names if len(words := name_words(name)) > 1 and not surnames[words[-1]]]
        found = sorted({*own, *others}, key=lambda name: self._words.lower().find(name.lower()))
        return People(tuple(found)) if found else None

    @property
    def place(self) -> str | None:
        return next((each.text for each in self._labels.mentions if each.component == "where"), None)

    def among(self, drafts: list[Draft], request: DraftRequest) -> list[Draft]:
        """If it is a sentence, it is the first draft, unless it names other people than those who are tagged."""
        has = dict(zip(COMPONENTS, self._labels.template, strict=True))
        if len(self._words.split()) < _SHORTEST or not has["context"]:
            return drafts
        where = None if has["where"] or contains(self._words, request.facts.where or "") else where_phrase(request)
        when = endings(request, "when")[0] if request.facts.when and not has["when"] else None
        words = self._words[0].upper() + self._words[1:]
        caption = words if words[-1] in '.!?”"' and not (where or when) else joined(words.rstrip("."), [where, when])
        plain = dataclasses.replace(request, facts=type(request.facts)(), template=None)  # it words them its own way
        (own,), (traced,) = (checked(each, [caption], self._spacy_model) for each in (plain, request))
        checks = ["It is from the photo's description", *own.checks]
        own = dataclasses.replace(own, traces=traced.traces, checks=checks, confidence=drafts[0].confidence)
        if request.tagged and not names_just(request.tagged, own, request):
            return [drafts[0], own, *drafts[1:]]
        return [own, *drafts]
