"""The tables that analysts read. Each row's docstring and descriptions are also the text of docs/tables.md."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from warehouse.formats import Format
from warehouse.items.labels import COMPONENTS, Template
from warehouse.tables.records import ARTICLES, DOWNLOADS, NOTICES, REJECTS, Record
from warehouse.tables.table import ADDED, DAY, Table
from warehouse.upgrades import days_1_to_2, runs_row_1_to_2


@dataclass(frozen=True, kw_only=True, slots=True)
class Sample(Record):
    """The current build's usable records."""

    build: Annotated[str, "The build's id"]
    article_tokens: Annotated[int, "Tokens in the whole article, by the text encoder's count"]
    who: Annotated[bool | None, "The caption names a person, group or organisation; null without a caption"]
    when: Annotated[bool | None, "The caption has a date or time"]
    where: Annotated[bool | None, "The caption names a place or facility. In a frame, write `samples['where']`"]
    misc: Annotated[bool | None, "The caption has another kind of entity"]
    context: Annotated[bool | None, "The caption has a verb"]
    text_key: Annotated[str, "Key of the article's features"]
    photo_key: Annotated[str | None, "Key of the photo's features"]
    download_key: Annotated[str | None, "Key of the stored photo"]
    photo_taken: Annotated[str | None, "When the photo's metadata says it was taken", DAY]
    photo_place: Annotated[str | None, "Where its metadata says it was taken"]
    photo_people: Annotated[str | None, "Who is tagged in it, as in `downloads`", ADDED] = None

    @property
    def template(self) -> Template | None:
        if self.who is None:
            return None
        return tuple(getattr(self, name) for name in COMPONENTS)


@dataclass(frozen=True, kw_only=True, slots=True)
class Entity:
    """The current build's entity mentions."""

    article_id: Annotated[str, "The article's id"]
    article_key: Annotated[str, "Digest of its text, as in `samples`"]
    text: Annotated[str, "The mention as written"]
    label: Annotated[str, "spaCy's entity type"]
    component: Annotated[str, "`who`, `when`, `where` or `misc`"]
    start: Annotated[int, "First character in the article's text, which begins with its headline"]
    end: Annotated[int, "The character after its last"]
    in_kb: Annotated[bool | None, "Wikipedia2Vec knows the entity; null in a build without entity features"]
    full_name: Annotated[str | None, "The person meant, as the article names them in full; else null", ADDED] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Statistic:
    """The current build's figures: the paper's Tables 2, 5, 6 and 7, and those of the knowledge base."""

    topic: Annotated[str, "`components`, `summary`, `article_length`, `templates` or `knowledge`"]
    name: Annotated[str, "What was measured"]
    value: Annotated[float, "A count, a mean, or a percentage if the name starts with `%`"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Caption:
    """Every run's captions."""

    run: Annotated[str, "The run's name"]
    build: Annotated[str, "The build whose samples were captioned"]
    sample_id: Annotated[str, "The record's id"]
    article_id: Annotated[str, "The article's id"]
    split: Annotated[str, "`train`, `val` or `test`"]
    guidance: Annotated[str, "`auto`, `oracle`, or the components asked for, such as `who+when`"]
    caption: Annotated[str, "The run's best guess, which may name someone who is only likely"]
    unchosen: Annotated[str | None, "The plain search's caption, if the draft was chosen among candidates"] = None
    reference: Annotated[str | None, "The published caption"]
    template: Annotated[str, "The components that spaCy finds in the draft"]
    unmet: Annotated[str | None, "Components that were asked for and are missing, each with the reason"] = None
    supplied: Annotated[str | None, "Components whose words the source or the photo's metadata gave"] = None
    untraced: Annotated[int, "Names, places, dates and numbers of the draft that the article does not have"] = 0
    confidence: Annotated[
        float | None, "From 0 to 1; for a run that has learned to choose, the chance of a CIDEr of 50 or more"
    ] = None
    cider: Annotated[float | None, "CIDEr-D x 100; null until scored, or without a reference"] = None
    rouge_l: Annotated[float | None, "ROUGE-L x 100"] = None
    bleu4: Annotated[float | None, "Sentence BLEU-4 x 100; the run's score is not the mean of these"] = None
    meteor: Annotated[float | None, "METEOR x 100; likewise"] = None
    entities: Annotated[int | None, "Entity mentions in the draft"] = None
    entities_correct: Annotated[int | None, "Those of them that the reference has"] = None
    reference_entities: Annotated[int | None, "Entity mentions in the reference"] = None
    reference_entities_found: Annotated[int | None, "Those of them that the draft has"] = None
    alpha_who: Annotated[float | None, "Weight of the who block, from 0 to 1; null for baselines"] = None
    alpha_when: Annotated[float | None, "Weight of the when block"] = None
    alpha_where: Annotated[float | None, "Weight of the where block"] = None
    alpha_misc: Annotated[float | None, "Weight of the misc block"] = None
    alpha_context: Annotated[float | None, "Weight of the context block"] = None
    checks: Annotated[str | None, "What else an editor should look at, with `; ` between", ADDED] = None
    people: Annotated[
        str | None, "Who is likeliest in the photo: JSON pairs of name (null is nobody) and chance", ADDED
    ] = None
    unsupported: Annotated[
        int | None, "Titles, ages, relations and affiliations that the story does not give to that person", ADDED
    ] = None
    alt_text: Annotated[str | None, "What the vision model says of the photo, without names or lettering", ADDED] = None
    editor_drafts: Annotated[
        str | None, "What an editor is given, as JSON: a draft that guesses nothing, and then alternatives", ADDED
    ] = None


def alpha_columns(alpha: list[float] | None) -> dict[str, Any]:
    """Return a `Caption`'s columns for the weights of the five blocks."""
    if not alpha:
        return {}
    return {f"alpha_{name}": value for name, value in zip(COMPONENTS, alpha, strict=True)}


def template_columns(template: Template | None) -> dict[str, Any]:
    """Return a `Sample`'s columns for the five components."""
    if template is None:
        return dict.fromkeys(COMPONENTS)
    return dict(zip(COMPONENTS, template, strict=True))


@dataclass(frozen=True, kw_only=True, slots=True)
class Trace:
    """Every name, place, date and number of every draft, and where it comes from."""

    run: Annotated[str, "The run's name"]
    build: Annotated[str, "The build whose samples were captioned"]
    sample_id: Annotated[str, "The record's id"]
    split: Annotated[str, "`train`, `val` or `test`"]
    guidance: Annotated[str, "As in `captions`"]
    text: Annotated[str, "The words, as the draft has them"]
    label: Annotated[str, "spaCy's entity type, or `NAME` or `NUMBER` for what it did not tag"]
    start: Annotated[int, "First character in the draft"]
    end: Annotated[int, "The character after its last"]
    source: Annotated[
        str,
        "`article`, `supplied` (by the editor or the photo's metadata), `date` (of the photo or article) or `untraced`",
    ]
    article_start: Annotated[int | None, "First character in the article's text, which begins with its headline"] = None
    article_end: Annotated[int | None, "The character after its last"] = None
    sentence: Annotated[str | None, "The article's sentence that has it"] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Score:
    """Every run's scores."""

    run: Annotated[str, "The run's name"]
    build: Annotated[str, "The build whose samples were captioned"]
    split: Annotated[str, "`train`, `val` or `test`"]
    guidance: Annotated[str, "As in `captions`"]
    metric: Annotated[str, "`bleu4`, `rouge_l`, `meteor`, `cider`, `entity_precision` and so on"]
    value: Annotated[float, "The score x 100, as in the paper"]
    low: Annotated[float | None, "Lower end of the 95% bootstrap interval over articles"]
    high: Annotated[float | None, "Its upper end"]
    samples: Annotated[int, "Captions scored"]
    seen_in_training: Annotated[int, "Those of them whose article the run was trained on"]
    with_facts: Annotated[int, "Those of them whose draft was given a who, when or where"] = 0
    protocol: Annotated[str, "How the texts were prepared and compared"]
    spacy_model: Annotated[str, "The model and version that found entities and verbs"]


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """What made each run: a trained decoder, a baseline, or a file of captions from elsewhere."""

    run: Annotated[str, "Preset and id, such as `base-1a2b3c4d`, then any decoding settings; or a baseline's name"]
    build: Annotated[str | None, "The build that it was trained on"]
    preset: Annotated[str, "The preset, `baseline` or `imported`"]
    created: Annotated[datetime.datetime, "When it was made"]
    parameters: Annotated[int | None, "The decoder's parameters"] = None
    steps: Annotated[int | None, "Optimiser steps taken"] = None
    val_loss: Annotated[float | None, "Validation loss of the checkpoint kept, in bits a token"] = None
    settings: Annotated[str, "Every setting, as JSON"]
    versions: Annotated[str, "Models and libraries, as JSON"]
    trained_run: Annotated[str | None, "The decoder's own name; null for a baseline", ADDED] = None
    decoding: Annotated[str | None, "Decoding settings that differ from its defaults, as JSON", ADDED] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class CurvePoint:
    """Every trained run's learning curves."""

    run: Annotated[str, "The run's name"]
    step: Annotated[int, "Optimiser steps so far"]
    name: Annotated[str, "`train_loss` or `val_loss` (bits a token), `component_loss` or `learning_rate`"]
    value: Annotated[float, "Its value; training figures are means since the point before"]


@dataclass(frozen=True, kw_only=True, slots=True)
class VariantScore:
    """Every ablation's scores, over the seeds of each variant."""

    experiment: Annotated[str, "The ablation's name"]
    variant: Annotated[str, "As `--variants` takes it"]
    split: Annotated[str, "The split that was scored"]
    metric: Annotated[str, "As in `scores`; or `hours_an_epoch`, or `cider_minus_full`"]
    mean: Annotated[float, "The mean over seeds"]
    sd: Annotated[float | None, "The standard deviation over seeds; null with one"]
    low: Annotated[float | None, "Lower end of the mean's 95% interval over articles; null for METEOR and components"]
    high: Annotated[float | None, "Its upper end"]
    seeds: Annotated[int, "Runs behind the mean"]
    samples: Annotated[int, "Captions scored in each"]
    runs: Annotated[str, "Their names, with spaces between"]
    published: Annotated[float | None, "The paper's figure, if the source is GoodNews or NYTimes800k"]


@dataclass(frozen=True, kw_only=True, slots=True)
class ExperimentScore:
    """The scores of every cross-validation and learning curve."""

    experiment: Annotated[str, "Its name"]
    kind: Annotated[str, "`folds` or `curve`"]
    build: Annotated[str, "The build whose captions it divided"]
    created: Annotated[datetime.datetime, "When it was made"]
    system: Annotated[str, "The preset, or a baseline's name"]
    trained_on: Annotated[int, "Captions of `train` and `val`, as a mean over folds; 0 for a baseline"]
    metric: Annotated[str, "As in `scores`"]
    value: Annotated[float, "The score x 100; with folds, of all their captions together"]
    low: Annotated[float | None, "Lower end of the 95% bootstrap interval over articles"]
    high: Annotated[float | None, "Its upper end"]
    samples: Annotated[int, "Captions scored"]
    runs: Annotated[str, "The runs behind it, with spaces between"]
    with_facts: Annotated[int | None, "Captions scored whose draft was given a who, when or where", ADDED] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class BuildRow:
    """Every build, also after gc has freed it."""

    build: Annotated[str, "The build's id"]
    current: Annotated[bool, "True for one build"] = False
    created: Annotated[datetime.datetime, "When it was first made"]
    published: Annotated[
        datetime.datetime | None, "When it last became current; null for an experiment's, or one that was refused"
    ] = None
    source: Annotated[str | None, "The file or folder that was imported"] = None
    samples: Annotated[int, "Usable records"]
    articles: Annotated[int, "Their articles"]
    train: Annotated[int, "Samples of this split"]
    val: Annotated[int, "Likewise"]
    test: Annotated[int, "Likewise"]
    rejected: Annotated[int, "Unusable records"]
    reasons: Annotated[str, "How many there are for each reason, as JSON"]
    previous: Annotated[str | None, "The build before it: the last of the same source, else the one it replaced"] = None
    added: Annotated[int | None, "Samples that `previous` lacks; null if the two were not compared"] = None
    changed: Annotated[int | None, "Samples whose photo, or any column of the source, differs from there"] = None
    lost: Annotated[int | None, "Samples that only `previous` has"] = None
    newly_rejected: Annotated[int | None, "Those of the lost that are now rejects"] = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Execution:
    """Every execution of a stage."""

    stage: Annotated[str, "The task's name"]
    fingerprint: Annotated[str, "Digest of its version, settings and inputs"]
    started: Annotated[datetime.datetime, "When it began"]
    seconds: Annotated[float, "How long it took"]
    computed: Annotated[int, "Units that it worked on"]
    reused: Annotated[int, "Units found in the cache"]
    rejected: Annotated[int, "Units that it could not use"]
    unit: Annotated[str, "What those three count, such as `photos` or `articles`"]
    details: Annotated[str, "The stage's own figures, device and precision among them, as JSON"]


SAMPLES = Table("samples", Sample, {1: days_1_to_2})
ENTITIES = Table("entities", Entity)
STATISTICS = Table("statistics", Statistic)
CAPTIONS = Table("captions", Caption)
TRACES = Table("traces", Trace)
SCORES = Table("scores", Score)
RUNS = Table("runs", Run, {1: runs_row_1_to_2})
CURVES = Table("curves", CurvePoint)
ABLATIONS = Table("ablations", VariantScore)
EXPERIMENTS = Table("experiments", ExperimentScore)
BUILDS = Table("builds", BuildRow)
STAGES = Table("stages", Execution)

BUILD_TABLES: tuple[Table[Any], ...] = (SAMPLES, REJECTS, NOTICES, DOWNLOADS, ENTITIES, STATISTICS)
RUN_TABLES: tuple[Table[Any], ...] = (CAPTIONS, TRACES, SCORES, RUNS, CURVES)
_ALL: tuple[Table[Any], ...] = (BUILDS, ARTICLES, *BUILD_TABLES, *RUN_TABLES, ABLATIONS, EXPERIMENTS, STAGES)
TABLES = {table.name: table for table in _ALL}
IMPORTED = "imported"  # This is the `preset` of captions that were made elsewhere.


@dataclass(frozen=True, kw_only=True, slots=True)
class Rating:
    """One rater's answer to one question on one system's caption."""

    system: Annotated[str, "A run, or `published`"]
    sample_id: Annotated[str, "The record's id"]
    article_id: Annotated[str, "The article's id"]
    item: Annotated[str, "The caption's blind id, which systems share if they wrote the same"]
    rater: Annotated[str, "The name that the rater gave"]
    question: Annotated[str, "`image`, `article` or `sentence`"]
    value: Annotated[int, "From 1, the worst, to 4"]


RATINGS = Table("ratings", Rating)
SURVEY_KEY = Format("survey key")


@dataclass(frozen=True)
class SurveyFolder:
    """A human evaluation's folder: the page for the raters, the key that is kept from them, and the results."""

    path: Path

    @property
    def page(self) -> Path:
        return self.path / "rate.html"

    @property
    def key(self) -> Path:
        return self.path / "key.json"

    @property
    def table(self) -> Path:
        return self.path / "results.md"

    @property
    def violins(self) -> Path:
        return self.path / "violins.png"

    @property
    def rejects(self) -> Path:
        return self.path / "rejected.tsv"
