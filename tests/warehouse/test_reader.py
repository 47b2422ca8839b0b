"""The features, as other people's code gets them."""

import numpy as np
import pytest
import torch

from pipeline.dataset import CaptionDataset, collate
from warehouse.errors import JoganicError
from warehouse.frames import open_features

KINDS = ("images", "articles", "entities")


def test_they_are_what_the_decoder_is_given(desk):
    opened = [open_features(kind, desk.data.root) for kind in KINDS]
    given = desk.features()
    desk.write(desk.records()[:-2])
    desk.build("BuildFeatures")
    assert list(opened[0]) == list(given), "a reader stays with its build"
    for name, arrays in given.items():
        for features, array in zip(opened, arrays, strict=True):
            np.testing.assert_array_equal(features[name], array)
    pooled = opened[1].pooled().to_dask_array(lengths=True).compute()
    np.testing.assert_allclose(pooled, [arrays[1].mean(0) for arrays in given.values()], atol=1e-6)
    with pytest.raises(JoganicError, match="Did you mean 'images'"):
        open_features("image", desk.data.root)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_give_the_same_batches(desk, start):
    desk.write([{**desk.records()[0], "image": None}, *desk.records()[1:]])
    desk.build("BuildFeatures")
    train = CaptionDataset(desk.data.root, kinds=KINDS)
    expected = collate([train[number] for number in range(8)])  # which opens the shards before any worker starts
    (batch,) = torch.utils.data.DataLoader(train, 8, collate_fn=collate, num_workers=1, multiprocessing_context=start)
    assert batch.keys() == expected.keys() and batch["sample_id"] == expected["sample_id"]
    assert all(torch.equal(batch[name], expected[name]) for name in (*KINDS, "articles_mask", "components"))
    assert batch["images_mask"].any(1).sum() == 7
