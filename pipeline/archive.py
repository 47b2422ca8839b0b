"""What the desk takes from a newsroom's own archive: its house style, people's titles, and a proven run."""

from collections.abc import Iterator, Sequence
from itertools import islice

from pipeline import sample
from pipeline.analysis import ScoredDrafts, differences
from pipeline.drafting.baselines import RULES
from pipeline.drafting.style import HouseStyle
from pipeline.labels import label_article
from pipeline.settings import WEIGHTS
from pipeline.settings.features import RANDOM
from pipeline.settings.templates import AUTO
from pipeline.subjects.evidence import RosterEntry
from pipeline.subjects.people import find_people
from warehouse.catalog import Catalog
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.schemas import SAMPLES
from warehouse.trained.names import caption_parts, run_folders
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder

_STYLE_CAPTIONS = 5000
_CAPTIONS_PER_NAME = 5  # A person's title is sought in this many of the newest captions that name them.
_LEAST_HELD_OUT = 20  # captions on which a run must have beaten the rules


def _published(data: DataDir) -> Iterator[tuple[str, str | None, object]]:
    """Yield each caption of the current build with its credit and date. The built-in sample is nobody's archive."""
    if not Catalog.read(data).current:
        return
    invented = sample.article_keys()
    for key, caption, credit, date in SAMPLES.values(data.tables, "article_key", "caption", "credit", "date"):
        if caption and key not in invented:
            yield caption, credit, date


def archive_style(data: DataDir) -> HouseStyle | None:
    rows = list(islice(_published(data), _STYLE_CAPTIONS))
    if not rows:
        return None
    return HouseStyle.of([caption for caption, _, _ in rows], [credit for _, credit, _ in rows if credit])


def archive_titles(data: DataDir, names: Sequence[str], spacy_model: str) -> list[RosterEntry]:
    """Return each person's title in the newest caption that gave them one. A name of one word is not looked up."""
    captions: dict[str, list[tuple[str, str]]] = {name: [] for name in names if " " in name}
    for caption, _, date in _published(data) if captions else ():
        for name, dated_captions in captions.items():
            if name in caption:
                dated_captions.append((str(date or "")[:10], caption))
    entries = []
    for name, dated_captions in captions.items():
        for date, caption in sorted(dated_captions, reverse=True)[:_CAPTIONS_PER_NAME]:
            people = find_people(caption, label_article(caption, spacy_model), spacy_model)
            titles = [title for person in people if person.name == name for title, _ in person.titles]
            if role := next((title.words for title in titles if not title.words.isdigit()), None):
                source = f"the archive's caption of {date}" if date else "the archive's captions"
                entries.append(RosterEntry(name, role, source=source))
                break
    return entries


def _is_throwaway(run: RunFolder) -> bool:
    """Say whether a run has a random encoder, or has learned from nothing but the built-in sample."""
    for feature in run.card.decoder["sources"]:
        if feature in WEIGHTS and run.card.settings[WEIGHTS[feature]] == RANDOM:
            return True
    invented = sample.article_keys()
    return all(row.article_key in invented for row in TRAINING_ARTICLES.read(run.path))


def _beats_the_rules(data: DataDir, run: str) -> bool:
    """Say whether a run's CIDEr is above that of the rules, by its 95% interval, on test captions it never learned."""
    try:
        ours, rules = (caption_parts(data, name, "test", AUTO) for name in (run, RULES))
        shared_builds = [build for build in ours if build in rules]
        if not shared_builds:
            return False
        ours_scored = ScoredDrafts.read(data, ours[shared_builds[-1]])
        rules_scored = ScoredDrafts.read(data, rules[shared_builds[-1]])
    except JoganicError:  # One of the two has no scored captions.
        return False
    gaps = differences(ours_scored, rules_scored, warnings=[])
    if not gaps or any(score.seen_in_training for score in ours_scored.scores):
        return False
    (cider,) = (gap for gap in gaps if gap.metric == "cider")
    return cider.samples >= _LEAST_HELD_OUT and cider.low is not None and cider.low > 0


def real_runs(data: DataDir) -> Iterator[str]:
    """Yield the names of the runs that are fit to be used without being asked for, the newest first."""
    catalog = Catalog.read(data)
    for name, run in run_folders(data, catalog).items():
        if run.name not in catalog.trials and not run.retraction.exists() and not _is_throwaway(run):
            yield name


def default_run(data: DataDir) -> str:
    """Return the newest run that has beaten the rules on the newsroom's own held-out captions, or else the rules."""
    return next((name for name in real_runs(data) if _beats_the_rules(data, name)), RULES)
