import pytest

from pipeline import analysis
from tests.pipeline.scoring.drafts import PAIRS, drafts, scored
from tests.tables import note_execution, note_run
from warehouse.errors import JoganicError
from warehouse.layout import DataDir
from warehouse.tables.schemas import CAPTIONS
from warehouse.tables.table import part_name

# Captions of very different quality, each of which loses a little by its last word.
GOOD = [(f"Boat {n} leaves " + "far " * n + "port", f"Boat {n} leaves port") for n in range(30)]
WORSE = [(caption.replace("port", "town"), reference) for caption, reference in GOOD]


@pytest.fixture
def data(tmp_path):
    return DataDir(tmp_path / "data")


def publish(data, pairs, day=1, **columns):
    rows, scores = scored(data.root / "work", drafts(pairs, **columns))
    name = part_name(rows[0].run, rows[0].build, rows[0].split, rows[0].guidance)
    CAPTIONS.write(data.tables, rows, name)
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
