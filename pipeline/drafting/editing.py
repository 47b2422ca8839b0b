"""Decides what an editor is given for a photo, and what is the best guess for the tables.

An editor's first draft holds only what a witness supports, or a name of which the ranker is sure. A model's caption is
taken whole or not at all: nothing here changes a sentence, though a sentence of our own may follow it.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from more_itertools import unique_everseen

from pipeline.drafting import checks
from pipeline.drafting.briefs import subject_of
from pipeline.drafting.chooser import Attempt, Candidate, Features
from pipeline.drafting.draft import Choice, Draft, PhotoDrafts
from pipeline.drafting.second_sentence import context_sentences, introductions
from pipeline.drafting.trace import contains
from pipeline.labels import label_captions
from pipeline.subjects.evidence import EDITOR, NOTE, TAGS, Cast, Evidence
from pipeline.subjects.names import has_surname
from pipeline.subjects.ranker import NOBODY, STRANGER, Ranking
from pipeline.subjects.scene import GROUP, PAIR
from pipeline.writers.brief import Brief, Part, Subject, joined
from pipeline.writers.rules import RulesWriter, labels_of, with_phrases

SURE = 0.9  # the calibrated probability at which a person is named without a witness
_UNSURE = 0.6  # the probability of its subject below which a best guess says that it is unsure
_LISTED = 3  # how many of the likeliest subjects an editor is told of
_MOST_ALTERNATIVES = 20
_ALIKE = 0.6  # the share of words in common at which two captions say the same
_BLANK_NAME = Part("[name]", "who")


@dataclass
class PhotoWork:
    """One photo on its way through the drafter."""

    brief: Brief  # without a subject
    cast: Cast
    ranking: Ranking
    is_calibrated: bool  # whether the ranking's probabilities may be taken at their word
    evidence: Evidence | None  # who is shown, if a witness says
    about: Evidence | None  # the people whom a witness names, on a photo that shows no one
    own_caption: str | None  # the photographer's note, if it is a caption already
    rough_note: str | None  # the note, if it is not
    alt_text: str
    taken: Counter[str]  # the best guesses and second sentences that the story's earlier photos have used
    attempts: list[Attempt] = field(default_factory=list)
    candidates: list[Candidate] = field(default_factory=list)  # the best first; the next two lists go with it
    features: list[Features] = field(default_factory=list)
    confidences: list[float] = field(default_factory=list)

    def subject_for(self, option: int) -> Subject:
        """Return the person with this index in the story, or `NOBODY`, as a subject that is only likely."""
        probability = float(self.ranking.probabilities[option])
        if option < 0:
            return Subject(option, probability=probability)
        subject = subject_of(Evidence((self.cast.known[option],), "the ranking"), self.brief.story)
        return subject._replace(is_given=False, probability=probability)

    @property
    def likeliest(self) -> list[tuple[str | None, float]]:
        """Return the likeliest subjects' names and probabilities. The name None is nobody."""
        options = self.ranking.options[:_LISTED]
        names = [(None if option == NOBODY else self.brief.story.people[option].name) for option in options]
        return list(zip(names, self.ranking.probabilities[options].tolist(), strict=True))


def finish_photo(photo: PhotoWork, choice_count: int, *, uses_chooser: bool) -> PhotoDrafts:
    """Return the photo's drafts and a choice for each of the likeliest people. Add what they use to `photo.taken`."""
    maker = _DraftMaker(photo)
    people = photo.ranking.people[:choice_count] if photo.brief.allows("who") else []
    choices = [maker.choice(person) for person in people]
    drafts = [*maker.first_drafts(), *(choice.draft for choice in choices[:_LISTED] if maker.offers_people)]
    drafts += maker.alternatives()
    best_guess = maker.best_guess(uses_chooser=uses_chooser)

    photo.taken[best_guess.caption] += 1
    photo.taken.update(part.text for part in drafts[0].parts if part.kind == "context")
    distinct = list(unique_everseen(drafts, key=lambda draft: draft.caption))
    return PhotoDrafts(distinct, choices, best_guess, photo.alt_text)


class _DraftMaker:
    def __init__(self, photo: PhotoWork) -> None:
        self.photo = photo
        self.brief = photo.brief
        self.evidence_checks = list(checks.evidence_checks(photo.evidence, self.brief.story)) if photo.evidence else []

    def _draft_of(self, parts: Sequence[Part], brief: Brief) -> Draft:
        (labels,) = label_captions([joined(parts)], brief.story.spacy_model)
        return checks.basic_draft(joined(parts), labels, brief, parts)

    def _by_rules(self, subject: Subject, *, for_editor: bool = True) -> Draft:
        people = [known.person for known in subject.people if known.person is not None]
        context = context_sentences(self.brief, people, self.photo.taken) if for_editor else []
        if self.photo.about and not subject.parts:
            about_people = [known.person for known in self.photo.about.people if known.person is not None]
            context = [*introductions(self.brief.story, about_people), *context]
        brief = dataclasses.replace(self.brief, subject=subject, context=context, for_editor=for_editor)
        ((written,),) = RulesWriter().write([brief], 1)
        if any(part.source == EDITOR for part in written.parts):
            draft = self._draft_of(written.parts, brief)  # The editor's own words may be anything.
        else:
            draft = checks.basic_draft(written.text, labels_of(written.parts, brief.story), brief, written.parts)
        return self._with_checks(dataclasses.replace(draft, unsupported=[]), list(checks.source_checks(draft.parts)))

    def _with_checks(self, draft: Draft, warnings: Sequence[str], confidence: float | None = None) -> Draft:
        """Return the draft with these warnings first among its checks, the likeliest people and any `confidence`."""
        return dataclasses.replace(
            draft,
            checks=[*warnings, *draft.checks],
            people=self.photo.likeliest,
            confidence=draft.confidence if confidence is None else confidence,
        )

    def _with_facts(self, draft: Draft, brief: Brief) -> Draft:
        """Tell the known place and date that a caption lacks, in a sentence of their own."""
        facts = [brief.facts[kind] for kind in ("where", "when") if kind in brief.facts]
        missing = [fact for fact in facts if not _tells(draft, fact)]
        if not missing:
            return draft
        full_stop = [] if draft.caption.endswith((".", "!", "?", ".”", '."', ".)")) else [Part(".")]
        sentence = with_phrases([Part(" The photo was taken")], missing)
        whole = self._draft_of([*draft.parts, *full_stop, *sentence], brief)
        return dataclasses.replace(
            draft.followed_by(*full_stop, *sentence),
            components=whole.components,
            traces=whole.traces,
            unmet=whole.unmet,
        )

    def _of_candidate(self, index: int, warnings: Sequence[str] = ()) -> Draft:
        candidate = self.photo.candidates[index]
        draft = self._with_facts(candidate.checked.draft, candidate.attempt.brief)
        draft = dataclasses.replace(draft, unchosen=self.photo.attempts[0].written.text)
        return self._with_checks(draft, warnings, self.photo.confidences[index])

    def _sound_candidates(self, subject: Subject) -> Iterator[int]:
        """Yield the indices of the faultless candidates that name these people and no others."""
        wanted = {known.person for known in subject.people} - {None}
        for index, candidate in enumerate(self.photo.candidates):
            was_given = candidate.attempt.brief.subject.is_given
            is_of_subject = was_given if subject.is_given else candidate.subject != STRANGER
            if is_of_subject and set(candidate.checked.named) == wanted and not any(candidate.checked.faults):
                yield index

    def _is_witnessed(self, candidate: Candidate) -> bool:
        """Say whether a candidate guesses no place, date or side, and has no verb but one that a witness has too."""
        scene = self.brief.scene
        actions = (self.brief.noted_action, scene.action, None if scene.shows_no_one else scene.main_persons_action)
        seen = {action.verb for action in actions if action}
        if seen & {"speak", "talk"}:
            seen |= {"speak", "talk"}
        checked = candidate.checked
        unmet = checked.draft.unmet.keys() - self.brief.facts.keys()
        return bool(checked.verbs) and checked.verbs <= seen and not checked.guesses and not unmet

    def _draft_for(self, subject: Subject) -> Draft:
        """Return the run's best caption that the witnesses bear out, or else the one by the rules."""
        for index in self._sound_candidates(subject):
            if self._is_witnessed(self.photo.candidates[index]):
                return self._of_candidate(index)
        return self._by_rules(subject)

    def _sure_person(self) -> int | None:
        photo = self.photo
        option = photo.ranking.options[0]
        is_sure = photo.is_calibrated and option >= 0 and photo.ranking.probabilities[option] >= SURE
        return option if is_sure and not self.brief.scene.shows_no_one and self.brief.allows("who") else None

    @property
    def _needs_a_name(self) -> bool:
        """Say whether the photo is of one or two people whom no witness names."""
        scene = self.brief.scene
        is_of_someone = not scene.shows_no_one and scene.subject_kind != GROUP
        return not self.photo.evidence and (is_of_someone or "who" in self.brief.asked) and self.brief.allows("who")

    def first_drafts(self) -> list[Draft]:
        """Return an editor's leading drafts, for the first case that holds.

        A witness says who is shown; a witness says whom the photo is about; the ranker is sure; a name is needed, and
        is left blank; or nobody is named. A photographer's own caption goes first, unless it omits a surer name.
        """
        photo, scene = self.photo, self.brief.scene
        if photo.evidence:
            subject = subject_of(photo.evidence, self.brief.story)
            drafts = [self._draft_for(subject), self._by_rules(subject)]
            drafts = [self._with_checks(draft, self.evidence_checks) for draft in drafts]
        elif photo.about:
            drafts = [self._by_rules(Subject()), self._by_rules(subject_of(photo.about, self.brief.story))]
        elif (person := self._sure_person()) is not None:
            drafts = [self.choice(person).draft]
        elif self._needs_a_name:
            is_pair = scene.subject_kind == PAIR
            names = (_BLANK_NAME, Part(" and "), _BLANK_NAME) if is_pair else (_BLANK_NAME,)
            drafts = [self._by_rules(Subject(STRANGER, names, is_plural=is_pair))]
        else:
            drafts = [self._draft_for(Subject()), self._by_rules(Subject())]
        if photo.rough_note:  # It may say more than a draft can take from it, such as "not before Friday".
            drafts = [self._with_checks(draft, [checks.note_check(photo.rough_note)]) for draft in drafts]
        if photo.own_caption:
            # The tags and the editor are surer of the names than an old or borrowed description is.
            named = photo.evidence.people if photo.evidence and photo.evidence.source != NOTE else ()
            agrees = all(has_surname(photo.own_caption, known.name) for known in named)
            is_weaker = photo.evidence is not None and photo.evidence.source in (TAGS, EDITOR) and not agrees
            drafts.insert(1 if is_weaker else 0, self._own_caption(photo.own_caption))
        return drafts

    def _own_caption(self, note: str) -> Draft:
        brief = dataclasses.replace(self.brief, template=None)
        draft = self._with_facts(self._draft_of([Part(note, "action", NOTE)], brief), brief)
        return self._with_checks(dataclasses.replace(draft, unmet={}), [checks.FROM_NOTE_CHECK])

    def choice(self, index: int) -> Choice:
        """Return the draft that names the story's person with this index. The other of a pair is left blank."""
        story, subject = self.brief.story, self.photo.subject_for(index)
        if self.brief.scene.subject_kind == PAIR and not self.photo.evidence:
            subject = subject._replace(parts=(*subject.parts, Part(" and "), _BLANK_NAME), is_plural=True)
            draft = self._by_rules(subject)
        else:
            draft = self._draft_for(subject)
        person = story.people[index]
        draft = self._with_checks(draft, [checks.likely_check(person.name, subject.probability)])
        return Choice(person.name, subject.probability, story.sentence_at(person.introduction[0]), draft)

    @property
    def offers_people(self) -> bool:
        """Say whether the likeliest people's drafts are among the alternatives too."""
        return not self.photo.evidence and not self.brief.scene.shows_no_one

    def alternatives(self) -> list[Draft]:
        """Return a draft that names nobody, and the run's other faultless captions that guess no place or date."""
        drafts = []
        if self._needs_a_name and self.brief.scene.subject:
            drafts.append(self._by_rules(Subject()))
        said: list[set[str]] = []
        for index, candidate in enumerate(self.photo.candidates[:_MOST_ALTERNATIVES]):
            checked = candidate.checked
            words = set(checked.draft.caption.lower().split())
            is_new = all(len(words & other) < _ALIKE * min(len(words), len(other)) for other in said)
            if any(checked.faults) or checked.guesses or not is_new:
                continue
            said.append(words)
            warnings = [] if self._is_witnessed(candidate) else [checks.UNWITNESSED_CHECK]
            drafts.append(self._of_candidate(index, [*warnings, *self._subject_checks(checked.named, sure=1)]))
        return drafts

    def _subject_checks(self, named: Sequence[int], sure: float = _UNSURE) -> list[str]:
        """Return the warnings about a witness's names, or else one if the `named` are less likely than `sure`."""
        if self.photo.evidence:
            return self.evidence_checks
        probability = self.photo.ranking.probabilities[list(named) or [NOBODY, STRANGER]].sum()
        return [checks.unsure_check(self.photo.likeliest)] if probability < sure and self.brief.story.people else []

    def best_guess(self, *, uses_chooser: bool) -> Draft:
        """Return the best usable candidate, or else the draft by the rules.

        Unless `uses_chooser`, the first candidate is taken whatever its faults. If no witness says who is shown, a
        caption that another photo has taken gives way to one that is as sound. The draft's `unchosen` is what the
        writer would have given with no chooser, and its `alpha` holds the weights of the five components.
        """
        photo = self.photo
        first_attempt = photo.attempts[0]
        usable = [index for index, candidate in enumerate(photo.candidates) if not candidate.checked.faults.is_unusable]
        if photo.candidates and not uses_chooser:
            draft = self._of_candidate(0, self._subject_checks(photo.candidates[0].checked.named))
            log_prob = first_attempt.written.mean_log_prob
            confidence = None if log_prob is None else math.exp(log_prob)
            return dataclasses.replace(draft, unchosen=None, confidence=confidence)
        if not usable:
            subject = first_attempt.brief.subject
            draft = self._by_rules(subject, for_editor=False)
            named = [subject.option] if subject.option >= 0 else []
            draft = self._with_checks(draft, self._subject_checks(named), subject.probability)
            if photo.candidates:
                draft = dataclasses.replace(
                    draft, unchosen=first_attempt.written.text, alpha=first_attempt.written.alpha, confidence=None
                )
            return draft

        best = photo.candidates[usable[0]].checked
        as_sound = [index for index in usable if photo.candidates[index].checked.faults == best.faults]
        as_full = [index for index in as_sound if photo.candidates[index].checked.draft.unmet == best.draft.unmet]
        fresh = [index for index in as_full if photo.candidates[index].checked.draft.caption not in photo.taken]
        index = fresh[0] if fresh and not photo.evidence else usable[0]
        return self._of_candidate(index, self._subject_checks(photo.candidates[index].checked.named))


def _tells(draft: Draft, fact: Part) -> bool:
    """Say whether a caption has a fact already. A photographer's own place or date is not told again in other words."""
    if any(part.source == NOTE for part in draft.parts) and fact.source != EDITOR:
        labels = ("DATE",) if fact.kind == "when" else ("GPE", "FAC", "LOC")
        if any(traced.label in labels for traced in draft.traces):
            return True
    _, _, after_preposition = fact.text.partition(" ")
    return contains(draft.caption, after_preposition or fact.text)
