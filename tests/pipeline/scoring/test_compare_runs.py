import dataclasses

import pytest

from pipeline import analysis
from tests.pipeline.scoring.drafts import PAIRS, drafts, scored
from tests.tables import note_execution, note_run
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS, SCORES
from warehouse.tables.table import part_name

# Captions of very different quality, each of which loses a little by its last word.
GOOD = [(f"Boat {n} leaves " + "far " * n + "port", f"Boat {n} leaves port") for n in range(30)]
WORSE = [(caption.replace("port", "town"), reference) for caption, reference in GOOD]


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path / "data")


def publish(data, pairs, day=1, spacy_model=None, **columns):
    rows, scores = scored(data.root / "work", drafts(pairs, **columns))
    name = part_name(rows[0].run, rows[0].build, rows[0].split, rows[0].guidance)
    CAPTIONS.write(data.tables, rows, name)
    stored = [dataclasses.replace(score, spacy_model=spacy_model or score.spacy_model) for score in scores.values()]
    SCORES.write(data.tables, stored, name)
    note_execution(data, "BuildFeatures", day, build=rows[0].build)
    return scores


def compare(data, first="ours", second="other", split="test", guidance="auto"):
    return {gap.metric: gap for gap in analysis.compare(first, second, data.root, split=split, guidance=guidance)}


def test_pairing_shows_a_gain_that_overlapping_intervals_hide(data):
    ours, other = publish(data, GOOD, run="ours"), publish(data, WORSE, run="other")
    assert ours["rouge_l"].low < other["rouge_l"].high
    rouge, reverse = compare(data)["rouge_l"], compare(data, "other", "ours")["rouge_l"]
    assert 0 < rouge.low < rouge.difference < rouge.high
    assert 0 < rouge.p < 0.002
    assert (reverse.low, reverse.high, reverse.p) == pytest.approx((-rouge.high, -rouge.low, rouge.p))


def test_values_are_those_of_the_scores_table(data):
    halved = [(caption[: len(caption) // 2], reference) for caption, reference in PAIRS]
    ours, other = publish(data, PAIRS, run="ours"), publish(data, halved, run="other")
    found = compare(data)
    assert {"bleu4", "rouge_l", "cider", "entity_precision", "entity_recall", "untraced_rate"} <= found.keys()
    for metric, difference in found.items():
        assert (difference.first, difference.second) == pytest.approx((ours[metric].value, other[metric].value))


def test_gains_that_cancel_are_no_evidence(data):
    right, wrong = ("A boat", "A boat"), ("Two cars", "A boat")
    publish(data, [right, wrong] * 10, run="ours")
    publish(data, [wrong, right] * 10, run="other")
    rouge = compare(data)["rouge_l"]
    assert rouge.low < 0 < rouge.high
    assert rouge.p > 0.9
    assert analysis.difference_rows("ours", "other", [rouge])[1][-1] == "may be chance"


def test_two_scores_of_zero_do_not_differ(data):
    # Neither has a pair of words in common with its reference, so only BLEU's smoothing tells their BLEU-2 apart.
    publish(data, [(f"leaves Boat port {n}", reference) for n, (_, reference) in enumerate(GOOD)], run="ours")
    publish(data, [("A car is parked", reference) for _, reference in GOOD], run="other")
    gaps = compare(data)
    assert 0 < gaps["bleu2"].difference < 0.05
    assert (gaps["bleu2"].low, gaps["bleu2"].p, gaps["bleu1"].p) == (0, 1, pytest.approx(0.001, abs=1e-4))
    verdicts = {row[0]: row[4:] for row in analysis.difference_rows("ours", "other", gaps.values())}
    assert (verdicts["bleu2"], verdicts["bleu1"][-1]) == (["0 to 0", "1.000", "the same"], "higher")


@pytest.mark.parametrize(("articles", "p"), [(2, None), (5, None), (6, 1 / 32), (8, 1 / 128)])
def test_few_articles_give_little_evidence(data, articles, p):
    publish(data, GOOD[:articles], run="ours")
    publish(data, WORSE[:articles], run="other")
    gain, loss = compare(data)["rouge_l"], compare(data, "other", "ours")["rouge_l"]
    assert gain.difference > 0 and gain.p == loss.p == p
    assert (gain.low > 0, loss.high < 0) == (p is not None, p is not None)


def test_help_is_told_and_names_are_not_compared_across_spacy_models(data, caplog):
    publish(data, GOOD, run="ours", supplied="who")
    publish(data, WORSE, run="other", spacy_model="en_core_web_lg 3.8.0")
    gaps = compare(data)
    assert list(gaps) == ["bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider"]
    helped, models = gaps["cider"].warnings
    assert helped.startswith("ours: a who, when or where was given to 30") and "en_core_web_lg" in models
    assert helped in caplog.text and models in caplog.text


def test_unsupported_titles_are_compared_only_where_both_runs_count_them(data):
    assert publish(data, GOOD, run="ours", unsupported=2)["unsupported_rate"].value == 100
    assert "unsupported_rate" not in publish(data, GOOD, run="imported")
    publish(data, GOOD, run="other", unsupported=0)
    assert compare(data)["unsupported_rate"].difference == 100
    assert "unsupported_rate" not in compare(data, second="imported")


def test_only_shared_photos_count_and_a_baseline_stands_for_any_guidance(data):
    publish(data, GOOD, run="ours", guidance="who+when")
    publish(data, GOOD[:10], run="lead")
    note_run(data, "lead", preset="baseline")
    rouge = compare(data, second="lead", guidance="when+who")["rouge_l"]
    assert (rouge.samples, rouge.articles, rouge.difference, rouge.p) == (10, 10, 0, 1)


def test_runs_of_different_builds_are_compared_on_what_they_share(data):
    alone = publish(data, GOOD[:3], run="ours")
    publish(data, [*GOOD[:3], ("A boat", "Another photo has this id now"), *WORSE[4:9]], run="other", build="b2")
    publish(data, GOOD[:4], run="ours")
    cider = compare(data)["cider"]
    assert (cider.samples, cider.first_samples, cider.second_samples) == (3, 4, 9)
    assert (cider.first, cider.second) == pytest.approx((alone["cider"].value,) * 2)


def test_the_newest_shared_build_is_used(data):
    for build, size, day in (("b1", 3, 10), ("b2", 1, 30), ("b3", 5, 20)):
        for run in ("ours", "other"):
            publish(data, GOOD[:size], day, run=run, build=build)
    publish(data, GOOD, 31, run="ours", build="b4")
    cider = compare(data)["cider"]
    assert (cider.samples, cider.low, cider.p) == (1, None, None)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"second": "othre"}, "Did you mean 'other'"),
        ({"split": "val"}, "no captions of the split 'val'"),
        ({"guidance": "oracle"}, "guidance 'oracle'.*auto"),
        ({"second": "elsewhere"}, "share no test photo"),
        ({"second": "unscored"}, "not scored yet"),
        ({"second": "unreferenced"}, "share no test photo"),
    ],
)
def test_what_cannot_be_compared_is_explained(data, asked, message):
    with pytest.raises(JoganicError, match="has no captions"):
        compare(data)
    publish(data, GOOD[:2], run="ours")
    publish(data, GOOD[:2], run="other")
    publish(data, GOOD[2:5], run="elsewhere", build="b2")
    publish(data, [("A boat", None)], run="unreferenced")
    CAPTIONS.write(data.tables, drafts(run="unscored"), part_name("unscored", "b1", "test", "auto"))
    with pytest.raises(JoganicError, match=message):
        compare(data, **asked)
