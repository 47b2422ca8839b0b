"""The one way from a story and its photos to drafts, for the desk, `joganic caption` and GenerateCaptions alike.

For each photo it hears the witnesses, ranks the story's people, has the writer write for the likeliest subjects, and
checks and ranks what was written. `editing.py` then decides what of that an editor may be given.
"""

import dataclasses
import json
import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from more_itertools import chunked, unique_everseen

from pipeline.drafting import briefs
from pipeline.drafting.baselines import UNTRAINED_WRITERS
from pipeline.drafting.checks import check_written
from pipeline.drafting.chooser import Attempt, Candidate, Chooser, candidate_features
from pipeline.drafting.draft import PhotoDrafts, PhotoRequest, StoryRequest
from pipeline.drafting.editing import PhotoWork, finish_photo
from pipeline.drafting.phrases import Consensus
from pipeline.drafting.style import HouseStyle
from pipeline.features.descriptions import Description
from pipeline.labels import spacy_version
from pipeline.settings import Settings
from pipeline.settings.training import DESCRIPTIONS, PASSAGES
from pipeline.subjects.evidence import FILE_NAME, KEYWORD, Cast, RosterEntry
from pipeline.subjects.ranker import NOBODY, Ranker, Ranking
from pipeline.subjects.ranker_features import PhotoClues, StoryClues
from pipeline.subjects.scene import THING, Scene, action_in_note, read_scene
from pipeline.writers.brief import Brief, Subject, Writer
from warehouse.tables.schemas import RUNS
from warehouse.trained.runs import PHRASES, RunFolder

log = logging.getLogger(__name__)
_MOST_SUBJECTS = 4  # of a photo; the candidates are shared among them
_FEWEST_PER_SUBJECT = 2  # captions: the decoder's own, and one that opens with the story's title for the person
_WORTH_WRITING = 0.2  # a subject gets captions if it is at least this likely, as a share of the likeliest's probability
_UNASKED_PENALTY = math.log(4)  # on the merit, for each component that the template did not ask for
_DESCRIBED_AT_ONCE = 4  # photos
Describe = Callable[[Sequence[bytes | None]], Sequence[Description | None]]


def _captions_per_subject(candidates: int) -> int:
    return min(candidates, max(_FEWEST_PER_SUBJECT, candidates // _MOST_SUBJECTS))


class _Ranked(NamedTuple):
    """A photo with its ranking, and with what it shares with its story's other photos."""

    request: PhotoRequest
    ranking: Ranking
    cast: Cast
    taken: Counter[str]  # as in `PhotoWork`


@dataclass(frozen=True)
class Drafter:
    """Drafts with one run or untrained writer. It can be pickled until it is first used, and then loads its run."""

    run: RunFolder | str  # a trained run, or the name of a writer that needs no training
    settings: Settings
    scene_vectors: np.ndarray | None = None  # of `SCENE_TEXTS`, for a run without a ranker of its own
    learned_style: HouseStyle | None = None  # by default, the run's
    choices: int = 3  # how many of the story's people get a draft of their own

    @property
    def name(self) -> str:
        return self.run if isinstance(self.run, str) else self.run.name

    @cached_property
    def writer(self) -> Writer:
        if isinstance(self.run, str):
            return UNTRAINED_WRITERS[self.run]()
        from pipeline.runtime.hardware import Hardware
        from pipeline.writers.decoder import DecoderWriter

        (row,) = RUNS.read(self.run.path)
        trained, installed = json.loads(row.versions)["spacy_model"], spacy_version(self.settings.labels.spacy_model)
        if trained != installed:
            log.warning("%s was trained with %s and runs with %s, so drafts may differ", self.name, trained, installed)
        return DecoderWriter(self.run, self.settings.decoding, Hardware.of(self.settings.build))

    @cached_property
    def ranker(self) -> Ranker:
        if isinstance(self.run, RunFolder) and self.run.ranker.exists():
            return Ranker.load(self.run)
        return Ranker.untrained(self.scene_vectors)

    @cached_property
    def chooser(self) -> Chooser:
        return Chooser() if isinstance(self.run, str) else Chooser.load(self.run)

    @cached_property
    def consensus(self) -> Consensus:
        return Consensus(() if isinstance(self.run, str) else PHRASES.read(self.run.path))

    @cached_property
    def style(self) -> HouseStyle:
        of_run = HouseStyle() if isinstance(self.run, str) else HouseStyle.load(self.run)
        return (self.learned_style or of_run).under(self.settings.decoding)

    def draft(
        self,
        stories: Sequence[StoryRequest],
        roster: Sequence[RosterEntry] = (),
        candidates: int | None = None,
        describe: Describe | None = None,
    ) -> Iterator[PhotoDrafts]:
        """Yield the drafts of each photo, story by story. With 0 `candidates`, the best guess is the writer's first.

        Photos that have no description yet get theirs from `describe`. That is slow, so they then go a few at a time.
        """
        count = self.settings.decoding.candidates if candidates is None else candidates
        for photo in self.write(stories, roster, count, describe):
            yield finish_photo(photo, self.choices, uses_chooser=count > 0)

    def write(
        self,
        stories: Sequence[StoryRequest],
        roster: Sequence[RosterEntry],
        count: int,
        describe: Describe | None = None,
    ) -> Iterator[PhotoWork]:
        """Yield each photo with its candidates, checked and ranked. `count` is how many to ask the writer for."""
        ranked = [photo for request in stories for photo in self._rank_people(request, roster)]
        for chunk in chunked(ranked, _DESCRIBED_AT_ONCE if describe else None):
            if describe:
                descriptions = describe([photo.request.jpeg for photo in chunk])
            else:
                descriptions = [photo.request.features.items.get(DESCRIPTIONS) for photo in chunk]
            photos = list(map(self._hear_witnesses, chunk, descriptions))
            self._write_attempts(photos, count)
            self._check_attempts(photos)
            for photo in photos:
                self._rank_candidates(photo)
            yield from photos

    def _rank_people(self, request: StoryRequest, roster: Sequence[RosterEntry]) -> list[_Ranked]:
        """Rank a story's people for all its photos at once, since a passage that suits one says less of another."""
        items = {name: item for photo in request.photos for name, item in photo.features.items.items()}
        sees_photos = "image" not in self.settings.decoding.zeroed
        clues = []
        for photo in request.photos:
            vector = photo.features.photo_vector if sees_photos else None
            clues.append(PhotoClues(photo.features.position.paragraphs_before, vector))
        rankings = self.ranker.rank(StoryClues(request.story, items.get("text"), items.get(PASSAGES)), clues)
        cast = Cast.of(request.story, roster)
        taken: Counter[str] = Counter()
        return [_Ranked(photo, ranking, cast, taken) for photo, ranking in zip(request.photos, rankings, strict=True)]

    def _hear_witnesses(self, photo: _Ranked, description: Description | None) -> PhotoWork:
        features, witnesses, template, _ = photo.request
        story = photo.cast.story
        scene = read_scene(description, story.spacy_model)
        if scene.subject_kind is None and photo.ranking.shows_no_one:
            scene = Scene(THING)
        brief = Brief(
            story=story,
            features=features,
            passages=photo.ranking.passages,
            scene=scene,
            facts=briefs.facts_of(witnesses, template, self.style),
            template=template,
            max_characters=self.style.max_caption_characters,
        )
        evidence = None
        if witnesses.who or brief.allows("who"):
            evidence = briefs.who_is_shown(witnesses, photo.cast)
        # A keyword or a file's name may name a person on a photo of their bicycle. So if the vision model and the
        # ranker both see no one, the photo is only about that person.
        about = None
        shows_no_one = scene.shows_no_one and (photo.ranking.shows_no_one or features.photo_vector is None)
        if evidence and evidence.source in (KEYWORD, FILE_NAME) and shows_no_one:
            evidence, about = None, evidence

        own_caption = None
        if witnesses.note and briefs.is_a_caption(witnesses.note, story.spacy_model):
            own_caption = witnesses.note
        elif witnesses.note:
            names = [known.name for known in evidence.people] if evidence else []
            brief = dataclasses.replace(brief, noted_action=action_in_note(witnesses.note, names, story.spacy_model))
        return PhotoWork(
            brief=brief,
            cast=photo.cast,
            ranking=photo.ranking,
            is_calibrated=self.ranker.is_calibrated,
            evidence=evidence,
            about=about,
            own_caption=own_caption,
            rough_note=None if own_caption else witnesses.note,
            alt_text=(description.scene or description.action) if description else "",
            taken=photo.taken,
        )

    def _write_attempts(self, photos: Sequence[PhotoWork], count: int) -> None:
        """Have the writer write for each photo's subjects, all in one call so that it can batch them."""
        jobs = [(photo, subject) for photo in photos for subject in self._subjects(photo, count)]
        wanted = [dataclasses.replace(photo.brief, subject=subject) for photo, subject in jobs]
        per_subject = _captions_per_subject(count) if self.writer.follows_subject else count
        written = self.writer.write(wanted, max(1, per_subject))
        for (photo, _), brief, captions in zip(jobs, wanted, written, strict=True):
            photo.attempts += [Attempt(brief, caption, is_plain=index == 0) for index, caption in enumerate(captions)]

    def _subjects(self, photo: PhotoWork, count: int) -> list[Subject]:
        """Return whom to write of, the likeliest first."""
        brief, ranking = photo.brief, photo.ranking
        if photo.evidence:
            return [briefs.subject_of(photo.evidence, brief.story)]
        must_name = "who" in brief.asked
        if not self.writer.follows_subject:
            # Such a writer can only be steered to a person by being made to open with the name.
            steered = [photo.subject_for(person) for person in ranking.people[:1] if must_name and count]
            return [Subject(), *(subject._replace(is_given=True) for subject in steered)]
        if not must_name and (brief.template is not None or ranking.shows_no_one):
            return [Subject(NOBODY)]
        options = ranking.options[: max(1, min(_MOST_SUBJECTS, count // _FEWEST_PER_SUBJECT))]
        least = _WORTH_WRITING * ranking.probabilities[options[0]]
        return [photo.subject_for(option) for option in options if ranking.probabilities[option] >= least]

    def _check_attempts(self, photos: Sequence[PhotoWork]) -> None:
        """Make a candidate of each distinct caption. One that is made of parts has its sources, and needs no check."""
        jobs = []
        for photo in photos:
            distinct = unique_everseen(photo.attempts, key=lambda attempt: attempt.written.text)
            jobs += [(photo, attempt) for attempt in distinct if not attempt.written.parts]
        captions = [(attempt.written, attempt.brief) for _, attempt in jobs]
        checked = check_written(captions, self.name, self.settings.labels.spacy_model)
        for (photo, attempt), result in zip(jobs, checked, strict=True):
            photo.candidates.append(Candidate(attempt, result))

    def _rank_candidates(self, photo: PhotoWork) -> None:
        """Order a photo's candidates by their faults, missing components, being too long and merit, in that order."""
        candidates = photo.candidates
        if not candidates:
            return
        features = candidate_features(candidates, photo.attempts, photo.ranking, self.consensus)
        merits, confidences = self.chooser.merits(features), self.chooser.confidences(features)

        def sort_key(index: int) -> tuple[object, ...]:
            checked, brief = candidates[index].checked, candidates[index].attempt.brief
            unmet = checked.draft.unmet.keys() - brief.facts.keys()
            unasked = set(checked.draft.components) - brief.asked if brief.template else set()
            is_too_long = 0 < brief.max_characters < len(checked.draft.caption)
            return checked.faults, len(unmet), is_too_long, _UNASKED_PENALTY * len(unasked) - merits[index]

        order = sorted(range(len(candidates)), key=sort_key)
        photo.candidates = [candidates[index] for index in order]
        photo.features = [features[index] for index in order]
        photo.confidences = [float(confidences[index]) for index in order]
