import pytest

from pipeline.settings import refuse_ineffective, resolve
from warehouse.errors import JoganicError


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"find_subject": "true"}, {"use_position": True}),
        ({"window": 64}, {"use_position": True}),
        ({"hide_position": 0.5, "preset": "newsroom", "use_position": False}, {"use_position": True}),
        ({"find_subject": True, "use_position": True, "inputs": "image"}, {"inputs": "text"}),
        ({"choice_captions": 5, "use_position": True}, {"find_subject": True}),
        ({"image_patches": False}, {"image_encoder": "siglip"}),
    ],
)
def test_a_setting_without_effect_is_refused(options, remedy):
    with pytest.raises(JoganicError, match=f"--{next(iter(options)).replace('_', '-')} has no effect without"):
        refuse_ineffective(options)
    refuse_ineffective(options | remedy)


def test_a_build_refuses_such_a_setting_but_not_the_values_of_a_preset(desk):
    with pytest.raises(JoganicError, match="--find-subject has no effect without --use-position true"):
        desk.task("TrainDecoder", find_subject=True)
    refuse_ineffective({"preset": "newsroom", "use_position": False, "find_subject": True, "window": 256})


def test_with_positions_each_of_their_settings_trains_other_weights_and_encodes_nothing(desk):
    weights = set()
    for change in ({}, {"window": 64}, {"hide_position": 1}, {"find_subject": True}):
        done = desk.build("TrainDecoder", use_position=True, **change)
        assert done["TrainDecoder"] == 8 and not done.get("EncodeArticles") and not done.get("EncodeImages")
        weights.add(desk.task("TrainDecoder", use_position=True, **change).result.digests["weights"])
    assert len(weights) == 4


def test_only_siglip_has_a_second_store_without_patches():
    assert resolve({"image_patches": False}).images == resolve({}).images
    stores = {resolve({"image_encoder": "siglip", "image_patches": on}).images.store_name() for on in (True, False)}
    assert len(stores) == 2
