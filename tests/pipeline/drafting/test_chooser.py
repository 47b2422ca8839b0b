"""Learning which candidate to choose, and how sure to be."""

import numpy as np
import pytest

from pipeline.drafting.chooser import Chooser, Judged
from pipeline.drafting.phrases import count_phrases
from pipeline.training.choosing import held_out
from pipeline.training.examples import Example
from pipeline.writers.cache import SampleKeys
from pipeline.writers.photo_position import PhotoPosition
from warehouse.trained.runs import TRAINING_ARTICLES, RunFolder, TrainingArticle

USUAL = {"always": 1, "agreement": 0.2, "log-probability": 0, "wrong name": 0}


def test_it_learns_what_predicts_a_good_draft_and_how_sure_to_be(tmp_path):
    random = np.random.default_rng(0)

    def photo():
        agreements, lengths, luck = random.random((3, 4))
        pairs = zip(agreements, lengths, strict=True)
        features = [USUAL | {"agreement": agreement, "length": length, "person": 0} for agreement, length in pairs]
        return Judged(features, np.where(luck < lengths**4, 1.0, 0.0), np.zeros(4), False)

    def outcomes(chooser):
        chosen = [chooser.merits(photo.features).argmax() for photo in unseen]
        pairs = zip(unseen, chosen, strict=True)
        return np.array([(photo.cider[index], chooser.confidences(photo.features)[index]) for photo, index in pairs]).T

    Chooser.fit([photo() for _ in range(3000)]).save(RunFolder(tmp_path))
    unseen = [photo() for _ in range(1000)]
    cider, confidence = outcomes(Chooser.load(RunFolder(tmp_path)))
    assert cider.mean() > 2 * outcomes(Chooser())[0].mean()
    for half in (confidence > np.median(confidence), confidence <= np.median(confidence)):
        assert confidence[half].mean() == pytest.approx(cider[half].mean(), abs=0.08)


@pytest.mark.parametrize("share", [0.3, 0.8])
def test_drafts_name_someone_nearly_as_often_as_the_archive_and_where_they_are_surest(share):
    photos = []
    for probability in np.linspace(0, 1, 200):
        is_named = probability >= 1 - share
        features = [USUAL | {"person": 1, "wrong name": 1 - probability}, USUAL]
        photos.append(Judged(features, np.full(2, 0.2), np.array([not is_named, False]), is_named))
    chooser = Chooser.fit(photos)
    named = [chooser.merits(photo.features).argmax() == 0 for photo in photos[::10]]
    assert named == sorted(named) and np.mean(named) == pytest.approx(0.9 * share, abs=0.06)


def test_a_warm_start_keeps_the_earlier_phrases():
    phrases = count_phrases(["a bus"], count_phrases(["a boat", "a boat"]))
    assert {phrase.words: phrase.captions for phrase in phrases} == {"": 3, "a": 3, "boat": 2, "a boat": 2}


def examples(count):
    """Return examples with three photos to an article."""
    keys = (SampleKeys(f"{index // 3:03}", "", None, PhotoPosition(0, False)) for index in range(count))
    return [Example(str(index), of_photo, "A boat", (), 1) for index, of_photo in enumerate(keys)]


@pytest.mark.parametrize(("count", "wanted", "size"), [(60, 200, 60), (900, 200, 198), (60, 0, 0)])
def test_it_learns_from_whole_articles(count, wanted, size):
    assert len(held_out(examples(count), wanted, None)) == size


def test_it_does_not_learn_from_what_a_warm_start_has_seen(tmp_path):
    val = examples(120)
    TRAINING_ARTICLES.write(tmp_path, [TrainingArticle(article_key=row.keys.article_key) for row in val[:105]])
    assert held_out(val, 200, RunFolder(tmp_path)) == val[105:]
