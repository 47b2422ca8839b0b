import pytest

from pipeline.training.examples import Example
from pipeline.training.held_out import hold_out
from pipeline.writers.cache import SampleKeys
from pipeline.writers.photo_position import PhotoPosition
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder, TrainingArticle


def examples(prefix, count):
    """Three photos to an article."""
    keys = (SampleKeys(f"{prefix}{at // 3:03}", "", None, PhotoPosition(0, False)) for at in range(count))
    return [Example(f"{prefix}{at}", each, "A boat", (), 1) for at, each in enumerate(keys)]


@pytest.mark.parametrize(
    ("train", "val", "wanted", "sizes"),
    [
        (600, 60, 200, (60, 138)),
        (120, 0, 200, (0, 30)),
        (600, 120, 200, (120, 0)),
        (600, 900, 200, (198, 0)),
        (12, 3, 200, (3, 0)),
        (600, 60, 0, (0, 0)),
    ],
)
def test_whole_articles_are_held_out_and_a_fold_only_if_it_is_worth_a_second_training(train, val, wanted, sizes):
    assert tuple(map(len, hold_out(examples("a", train), examples("b", val), wanted, None))) == sizes


def test_what_a_warm_start_has_seen_is_not_held_out(tmp_path):
    train = examples("a", 120)
    TRAINING_ARTICLES.write(tmp_path, [TrainingArticle(article_key=row.keys.article_key) for row in train[:105]])
    assert hold_out(train, [], 200, RunFolder(tmp_path)) == ([], train[105:])
