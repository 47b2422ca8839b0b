import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from pipeline import labels as labeller
from pipeline.metric_protocol import prepare
from pipeline.scoring.bootstrap import estimate, mean
from pipeline.scoring.metrics import Corpus, bleu, components, entities
from pipeline.scoring.scorer import score_captions
from tests.pipeline.scoring.drafts import MODEL, PAIRS, draft, drafts, scored, workspace
from warehouse.items.labels import CaptionLabels, Mention
from warehouse.tables.schemas import CAPTIONS, SCORES


def coco(pairs):
    """References and captions, as pycocoevalcap takes them."""
    return [{number: [prepare(pair[side])] for number, pair in enumerate(pairs)} for side in (1, 0)]


def worked(measure, pairs):
    """Scores of captions that are written as their labels, such as `Ana/PERSON runs/VERB`."""

    def label(text):
        words = [word.split("/") for word in text.split()]
        mentions = [Mention(0, 0, kind, word) for word, kind in words if kind != "VERB"]
        return CaptionLabels(mentions, [kind for _, kind in words], len(mentions))

    captions, references = zip(*pairs, strict=True)
    corpus = Corpus(captions=captions, references=references, label=lambda texts: [label(text) for text in texts])
    return {name: score.value for name, score in estimate([measure(corpus)], ["a"] * len(pairs), 1).items()}


def test_preparation_deletes_punctuation_and_nothing_else():
    assert prepare("U.S.-led Zoë’s team — 3,000_a") == "USled Zoës team  3000_a"


def test_text_metrics_equal_pycocoevalcap_and_print_nothing(tmp_path, capfd):
    rows, scores = scored(tmp_path, drafts())
    assert capfd.readouterr().out == ""
    together, each = Bleu().compute_score(*coco(PAIRS))
    assert [scores[f"bleu{order}"].value / 100 for order in (1, 2, 3, 4)] == pytest.approx(together)
    assert [row.bleu4 / 100 for row in rows] == pytest.approx(each[3])
    for name, scorer in (("rouge_l", Rouge()), ("cider", Cider())):
        together, each = scorer.compute_score(*coco(PAIRS))
        assert scores[name].value / 100 == pytest.approx(together)
        assert [getattr(row, name) / 100 for row in rows] == pytest.approx(list(each))


sentences = st.lists(st.sampled_from(["a", "b", "C", "—", "d."]), max_size=8).map(" ".join)


@given(st.lists(st.tuples(sentences, sentences, st.integers(1, 3)), min_size=1, max_size=5))
def test_a_resample_of_counts_is_bleu_of_the_resampled_texts(weighted):
    captions, references, _ = zip(*weighted, strict=True)
    tally = bleu(Corpus(captions=captions, references=references))
    ours = tally.scores(np.array([[times for *_, times in weighted]]) @ tally.counts)
    theirs, _ = Bleu().compute_score(*coco([pair for *pair, times in weighted for _ in range(times)]), verbose=0)
    assert [value for (value,) in ours.values()] == pytest.approx(theirs)


def test_entities_match_by_text_and_type_within_a_caption_and_repeats_count():
    pairs = [
        ("Ana/PERSON Ana/PERSON Jordan/GPE oslo/GPE", "Ana/PERSON Jordan/PERSON Oslo/GPE"),  # 2 of 4; 1 of 3
        ("Oslo/GPE", "Bo/PERSON"),  # 0 of 1; 0 of 1
    ]
    assert worked(entities, pairs) == pytest.approx({"entity_precision": 40, "entity_recall": 25})


def test_components_are_counted_over_the_corpus_and_then_averaged():
    pairs = [
        ("Ana/PERSON Bo/PERSON Oslo/GPE runs/VERB", "UN/ORG Monday/DATE"),
        ("Ana/PERSON sits/VERB", "Rhine/LOC flows/VERB"),
        ("Oslo/GPE", "Dutch/NORP Pier/FAC"),
        ("Oslo/GPE", "Bo/PERSON"),
    ]
    precision = {"who": 50, "when": 0, "where": 100 / 3, "misc": 0, "context": 50}  # when and misc are 0/0
    recall = {"who": 100 / 3, "when": 0, "where": 50, "misc": 0, "context": 100}
    expected = {
        f"{name}_{kind}": value
        for kind, values in (("precision", precision), ("recall", recall))
        for name, value in {**values, "component": sum(values.values()) / 5}.items()
    }
    assert worked(components, pairs) == pytest.approx(expected)


def test_entities_are_found_in_the_text_with_its_punctuation(tmp_path):
    [row], scores = scored(
        tmp_path, [draft(0, "Maria Lopez speaks in Chicago.", "Maria Lopez speaks in Paris, France.")]
    )
    assert (row.entities, row.entities_correct, row.reference_entities, row.reference_entities_found) == (2, 1, 3, 1)
    assert scores["entity_precision"].value == 50


def test_intervals_resample_articles_rather_than_captions():
    values = np.random.default_rng(1).normal(size=400)
    articles = [f"a{number}" for number in range(400)]
    low, high = estimate([mean("m", values)], articles, 2000)["m"].interval
    assert high - low == pytest.approx(100 * 2 * 1.96 * values.std() / 20, rel=0.08)
    # Ten copies of each caption add no evidence, and neither does another order.
    copies = estimate([mean("m", np.tile(values, 10)[::-1])], (articles * 10)[::-1], 2000)["m"]
    assert copies.interval == pytest.approx((low, high))


def test_empty_texts_of_one_article_score_without_an_interval(tmp_path):
    _, scores = scored(tmp_path, drafts([("", "…"), ("A boat.", "")], article_id="one"))
    assert {(score.low, score.high) for score in scores.values()} == {(None, None)}
    assert [scores[name].value for name in ("cider", "entity_precision", "component_recall")] == [0, 0, 0]


def test_parts_keep_their_names_and_unreferenced_rows_pass_through(tmp_path, monkeypatch):
    labelled, label_captions = [], labeller.label_captions
    monkeypatch.setattr(
        labeller, "label_captions", lambda texts, model: labelled.extend(texts) or label_captions(texts, model)
    )
    waiting = draft(99, "A photo that awaits its caption.", None)
    parts = {
        "a--v1.5": [waiting, *drafts()],
        "b": [dataclasses.replace(row, article_id=f"other {row.article_id}") for row in drafts(run="lead")],
        "c": [waiting],
        "d": [],
    }
    for name, rows in parts.items():
        CAPTIONS.write(tmp_path, rows, name)
    out = tmp_path / "out"

    assert score_captions(workspace(out), tmp_path, ["a0", "a1", "a99"]).computed == 2 * len(PAIRS)

    captions, scores = ({path.stem: list(t.read_part(path)) for path in t.parts(out)} for t in (CAPTIONS, SCORES))
    assert list(captions) == list(scores) == list(parts)
    assert captions["a--v1.5"][0] == waiting and captions["c"] == [waiting]
    assert [row.cider for row in captions["a--v1.5"][1:]] == [row.cider for row in captions["b"]]
    assert scores["c"] == scores["d"] == []
    assert {(s.run, s.samples, s.seen_in_training) for s in SCORES.read(out)} == {("ours", 7, 2), ("lead", 7, 0)}
    assert {score.spacy_model for score in SCORES.read(out)} == {labeller.spacy_version(MODEL)}
    assert not [score for score in SCORES.read(out) if score.metric.endswith(("_unchosen", "_met", "meteor"))]
    assert sorted(labelled) == sorted({text for pair in PAIRS for text in pair})


def test_untraced_counts_drafts_and_names(tmp_path):
    rows = [draft(n, *PAIRS[n], untraced=count, unsupported=count // 3) for n, count in enumerate([6, 0, 0, 2])]
    _, scores = scored(tmp_path, rows)
    assert scores["unsupported_rate"].value == 25
    assert (scores["untraced_rate"].value, scores["untraced"].value) == (50, 200)


def test_unchosen_scores_are_those_of_the_unchosen_text(tmp_path):
    rows = [draft(n, reference, reference, unchosen=caption) for n, (caption, reference) in enumerate(PAIRS)]
    rows[0] = draft(0, *PAIRS[0])  # nothing was chosen here
    chosen_rows, chosen = scored(tmp_path, rows)
    _, plain = scored(tmp_path, drafts())
    for name in ("cider", "component_precision", "component_recall"):
        ours = chosen[f"{name}_unchosen"]
        assert (ours.value, ours.low, ours.high) == pytest.approx(
            (plain[name].value, plain[name].low, plain[name].high)
        )
    assert chosen["cider"].value == pytest.approx(np.mean([row.cider for row in chosen_rows]))
    assert chosen["cider"].value > plain["cider"].value


@pytest.mark.parametrize(("guidance", "met"), [("who+when", 25), ("who", 50), ("none", 25)])
def test_a_template_is_met_by_a_draft_with_all_of_it(tmp_path, guidance, met):
    captions = ["Maria Lopez speaks in Chicago on Monday.", "Maria Lopez speaks.", "A boat.", "A boat sinks on Monday."]
    _, scores = scored(tmp_path, drafts([(caption, "A boat.") for caption in captions], guidance=guidance))
    assert scores["template_met"].value == met


def test_the_right_person_is_the_first_named_and_goes_by_surname(tmp_path):
    pairs = [
        ("Maria Lopez greets David Chen.", "Captain Lopez’s ferry with John Smith"),
        ("David Chen greets Maria Lopez.", "Maria Lopez waves."),
        ("David Chen waves.", "A ferry docks."),
        ("A ferry docks.", "A boat docks."),
        ("A ferry docks.", "Maria Lopez waves."),
    ]
    _, scores = scored(tmp_path, drafts(pairs))
    names = ("right_person", "names_person", "reference_names_person", "needless_person")
    assert [scores[name].value for name in names] == pytest.approx([100 / 3, 60, 60, 50])
