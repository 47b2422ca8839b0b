"""The metrics. Each takes a `Corpus` and returns a `Tally`, or None where it does not apply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from pycocoevalcap.bleu.bleu_scorer import BleuScorer, cook_refs, cook_test
from pycocoevalcap.cider.cider_scorer import CiderScorer
from pycocoevalcap.rouge.rouge import Rouge

from pipeline.metric_protocol import prepare
from pipeline.scoring.bootstrap import Estimate, Tally, combined, estimate, mean, ratio, share
from pipeline.scoring.meteor import MeteorProcess
from pipeline.settings.plugins import Registry
from pipeline.settings.templates import AUTO, ORACLE, template_of
from pipeline.subjects.names import has_surname
from warehouse.items.labels import COMPONENTS, CaptionLabels
from warehouse.tables.schemas import Caption

_BLEU_ORDERS = 4
_ENTITY_COLUMNS = ("entities", "entities_correct", "reference_entities", "reference_entities_found")


@dataclass(frozen=True, kw_only=True)
class Corpus:
    """Captions that are scored together, each with its one reference."""

    captions: Sequence[str]
    references: Sequence[str]
    label: Callable[[Sequence[str]], list[CaptionLabels]] = lambda texts: []  # the text metrics need no labels
    meteor: MeteorProcess | None = None
    drafts: Sequence[Caption] = ()  # the captions' rows, if they were checked against their articles

    @classmethod
    def of_rows(cls, rows: Sequence[Caption]) -> "Corpus":
        references = [row.reference or "" for row in rows]
        return cls(captions=[row.caption for row in rows], references=references, drafts=rows)

    def prepared(self) -> list[tuple[str, str]]:
        """Return each caption and its reference, without punctuation."""
        return list(zip(map(prepare, self.captions), map(prepare, self.references), strict=True))


def bleu(corpus: Corpus) -> Tally:
    """Measure BLEU-1 to BLEU-4 of the whole corpus, which is not the mean of its captions' BLEU."""
    rows = []
    for caption, reference in corpus.prepared():
        cooked = cook_test(caption, cook_refs([reference]), eff="closest")
        rows.append([cooked["testlen"], cooked["reflen"], *cooked["guess"], *cooked["correct"]])
    counts = np.array(rows)
    return Tally(counts, _bleu_scores, {"bleu4": (100 * _bleu_scores(counts)["bleu4"]).tolist()})


def _bleu_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    # The scorer computes a BLEU for each of its entries, so it is given each row of summed counts as one entry.
    scorer = BleuScorer(n=_BLEU_ORDERS)
    for length, reference_length, *ngrams in sums.tolist():
        written, correct = ngrams[:_BLEU_ORDERS], ngrams[_BLEU_ORDERS:]
        scorer.ctest.append({"testlen": length, "reflen": [reference_length], "guess": written, "correct": correct})
    _, by_order = scorer.compute_score(option="closest")
    return {f"bleu{order}": np.array(values) for order, values in enumerate(by_order, start=1)}


def rouge(corpus: Corpus) -> Tally:
    """Measure ROUGE-L, the mean F-score of the longest common subsequence of words."""
    values = [Rouge().calc_score([caption], [reference]) for caption, reference in corpus.prepared()]
    return mean("rouge_l", values, column=True)


def meteor(corpus: Corpus) -> Tally | None:
    return corpus.meteor.tally(corpus.prepared()) if corpus.meteor else None


def cider(corpus: Corpus) -> Tally:
    """Measure CIDEr-D. Its weights come from the references being scored, and are the same in every resample."""
    scorer = CiderScorer()
    for caption, reference in corpus.prepared():
        scorer.cook_append(caption, [reference])
    scorer.compute_doc_freq()  # `compute_score` would do both steps, but it fails if no reference has a word
    return mean("cider", scorer.compute_cider(), column=True)


def entities(corpus: Corpus) -> Tally:
    """Measure the precision and recall of named entities, over all mentions of the corpus."""
    counts = []
    for draft, reference in zip(corpus.label(corpus.captions), corpus.label(corpus.references), strict=True):
        correct = _shared_mentions(draft, reference)
        recalled = _shared_mentions(reference, draft)
        counts.append([len(draft.mentions), correct, len(reference.mentions), recalled])
    return _entity_tally(np.array(counts))


def _shared_mentions(labels: CaptionLabels, other: CaptionLabels) -> int:
    """Count the mentions of `labels` that `other` has with the same text and type. A repeat counts each time."""
    in_other = {(mention.text, mention.label) for mention in other.mentions}
    return sum((mention.text, mention.label) in in_other for mention in labels.mentions)


def _entity_tally(counts: np.ndarray) -> Tally:
    drafted, correct, published, recalled = counts.T
    tally = combined(ratio("entity_precision", correct, drafted), ratio("entity_recall", recalled, published))
    return replace(tally, columns=dict(zip(_ENTITY_COLUMNS, counts.T.tolist(), strict=True)))


def components(corpus: Corpus) -> Tally:
    """Measure the precision and recall of each component's presence in a caption, and the plain means of the five."""
    drafted = np.array([labels.template for labels in corpus.label(corpus.captions)])
    published = np.array([labels.template for labels in corpus.label(corpus.references)])
    return Tally(np.hstack([drafted & published, drafted, published]), _component_scores)


def _component_scores(sums: np.ndarray) -> dict[str, np.ndarray]:
    both, drafted, published = np.hsplit(sums, 3)
    precision = share(both, drafted)
    recall = share(both, published)
    scores = {"component_precision": precision.mean(axis=1), "component_recall": recall.mean(axis=1)}
    for column, name in enumerate(COMPONENTS):
        scores[f"{name}_precision"] = precision[:, column]
        scores[f"{name}_recall"] = recall[:, column]
    return scores


def people(corpus: Corpus) -> Tally:
    """Measure whether a draft names the right person first, and names one only when its reference does."""
    names = [_first_person(labels) for labels in corpus.label(corpus.captions)]
    is_right = [bool(name) and has_surname(text, name) for name, text in zip(names, corpus.references, strict=True)]
    in_draft = [bool(name) for name in names]
    in_reference = [bool(_first_person(labels)) for labels in corpus.label(corpus.references)]
    not_in_reference = np.logical_not(in_reference)
    return combined(
        ratio("right_person", is_right, in_draft),
        mean("names_person", in_draft),
        mean("reference_names_person", in_reference),
        ratio("needless_person", np.logical_and(in_draft, not_in_reference), not_in_reference),
    )


def _first_person(labels: CaptionLabels) -> str:
    return next((mention.text for mention in labels.mentions if mention.label == "PERSON"), "")


def untraced(corpus: Corpus) -> Tally | None:
    """Measure the names, places, dates and numbers that a draft has and its article lacks."""
    if not corpus.drafts:
        return None
    counts = [draft.untraced for draft in corpus.drafts]
    return combined(mean("untraced_rate", [count > 0 for count in counts]), mean("untraced", counts))


def unsupported(corpus: Corpus) -> Tally | None:
    """Measure how many drafts give a person a title, age, relation or affiliation that the story does not."""
    if not corpus.drafts or any(draft.unsupported is None for draft in corpus.drafts):
        return None
    return mean("unsupported_rate", [bool(draft.unsupported) for draft in corpus.drafts])


def template_met(corpus: Corpus) -> Tally | None:
    """Measure how often a draft has the components that the user's template asked for."""
    if not corpus.drafts or corpus.drafts[0].guidance in (AUTO, ORACLE):
        return None
    asked = np.array(template_of(corpus.drafts[0].guidance))
    present = np.array([labels.template for labels in corpus.label(corpus.captions)])
    if not asked.any():  # every draft would otherwise meet the template `none`
        return mean("template_met", [not template.any() for template in present])
    return mean("template_met", [template[asked].all() for template in present])


def before_ranking(corpus: Corpus) -> Tally | None:
    """Measure the plain search's captions, which are the column `unchosen`, before candidates were ranked."""
    if all(draft.unchosen is None for draft in corpus.drafts):
        return None
    texts = [draft.caption if draft.unchosen is None else draft.unchosen for draft in corpus.drafts]
    searched = replace(corpus, captions=texts)
    tally = combined(cider(searched), components(searched))

    def scores(sums: np.ndarray) -> dict[str, np.ndarray]:
        by_name = tally.scores(sums)
        return {f"{name}_unchosen": by_name[name] for name in ("cider", "component_precision", "component_recall")}

    return Tally(tally.counts, scores)


_OF_ANY_CAPTIONS = (bleu, rouge, meteor, cider, entities, components, people)
_OF_DRAFTS = (untraced, unsupported, template_met, before_ranking)
_ENTRY_POINTS = {metric.__name__: f"{__name__}:{metric.__name__}" for metric in _OF_ANY_CAPTIONS + _OF_DRAFTS}
METRICS = Registry("joganic.metrics", "metric", _ENTRY_POINTS)


def stored_estimates(rows: Sequence[Caption], resamples: int) -> dict[str, Estimate]:
    """Return the scores that follow from scored rows of `captions` alone, without spaCy or Java."""
    corpus = Corpus.of_rows(rows)
    entity_counts = [[getattr(row, column) for column in _ENTITY_COLUMNS] for row in rows]
    tallies = [
        bleu(corpus),
        mean("rouge_l", [(row.rouge_l or 0) / 100 for row in rows]),
        mean("cider", [(row.cider or 0) / 100 for row in rows]),
        _entity_tally(np.array(entity_counts)),
        untraced(corpus),
        unsupported(corpus),
    ]
    return estimate([tally for tally in tallies if tally], [row.article_id for row in rows], resamples)
