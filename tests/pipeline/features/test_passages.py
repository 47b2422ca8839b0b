import io
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from tokenizers import Tokenizer
from transformers import SiglipModel

from pipeline import sample
from pipeline.features.passages import SCENE_TEXTS
from pipeline.features.registry import FEATURES
from pipeline.features.transformers_encoders import PassageEncoder, SiglipEncoder, join_sentences
from pipeline.photos.prepare import prepare_photo
from pipeline.runtime.hardware import Hardware
from pipeline.settings import resolve
from pipeline.settings.features import SIGLIP_WEIGHTS
from warehouse.errors import JoganicError
from warehouse.items.features import MAX_PASSAGES, PassageFeatures, Quantised
from warehouse.layout import IMAGE_FEATURES


@given(st.lists(st.integers(1, 90), min_size=1, max_size=300))
def test_passages_cover_every_sentence_once_within_the_limits(lengths):
    spans = join_sentences([(at, at + 1) for at in range(len(lengths))], lengths, 63)
    assert [at for span in spans for at in range(*span)] == list(range(len(lengths)))
    assert len(spans) <= MAX_PASSAGES
    if len(lengths) <= MAX_PASSAGES:
        assert all(sum(lengths[start:end]) <= 63 or end == start + 1 for start, end in spans)


def test_both_halves_give_what_transformers_gives(siglip):
    settings = resolve({"image_encoder": "siglip", "image_weights": siglip})
    images, stock = SiglipEncoder(settings.images, Hardware("cpu", "float32")), SiglipModel.from_pretrained(siglip)
    jpeg = prepare_photo(next((sample.RECORDS.parent / "pictures").iterdir()).read_bytes(), 256).jpeg
    ids = Tokenizer.from_file(str(siglip / "tokenizer.json")).encode("a red boat").ids
    with torch.no_grad():
        pixels = images.preprocess(Image.open(io.BytesIO(jpeg)))[None]
        theirs = stock(input_ids=torch.tensor([ids + [0] * (64 - len(ids))]), pixel_values=pixels)
    (photo,), (item,) = images.grids([jpeg])[:, 0], PassageEncoder(images)([("A Red  boat", None)])
    size = FEATURES["image"].size(settings)
    assert images.grids([jpeg]).shape == (1, size.rows, size.width)
    np.testing.assert_allclose(photo / photo.norm(), theirs.image_embeds[0], atol=1e-4)
    np.testing.assert_allclose(PassageFeatures.unpack(item).vectors, theirs.text_embeds, atol=1e-3)


def test_the_scenes_are_encoded_once_for_a_machine(siglip, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.settings.weights.LARGE_FILE_BYTES", 0)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = resolve({"image_encoder": "siglip", "image_weights": siglip})
    encoder = FEATURES["passages"].encoder(settings, None)
    expected = encoder.vectors(encoder.ids(SCENE_TEXTS))
    np.testing.assert_array_equal(encoder.scene_vectors(), expected)
    monkeypatch.delattr(PassageEncoder, "load")
    np.testing.assert_array_equal(FEATURES["passages"].encoder(settings, None).scene_vectors(), expected)


def test_another_model_is_refused_by_name(bart):
    for weights in (bart, bart / "model.safetensors"):
        with pytest.raises(JoganicError, match=r"is no SigLIP model.*--image-encoder resnet50"):
            FEATURES["image"].size(resolve({"preset": "newsroom", "image_weights": weights}))


def test_a_photos_own_vector_is_copied_from_its_cached_patches(desk, siglip):
    def build(force="", **options):
        options |= {"image_encoder": "siglip", "image_weights": siglip, "precision": "float32"}
        computed = desk.build("EncodeImages", force=force, **options)["EncodeImages"]
        store = desk.data.store(IMAGE_FEATURES, desk.task("EncodeImages", **options).result.stores[IMAGE_FEATURES])
        return computed, np.stack([Quantised.unpack(store[key.decode()]).vectors for key in store.all_keys])

    photos, grids = build(image_patches=True)
    computed, copied = build(image_patches=False)
    assert photos > 0 and computed == 0 and grids.shape[1] > 1
    np.testing.assert_allclose(copied, grids[:, :1], rtol=1e-3)
    computed, encoded = build(image_patches=False, force="EncodeImages")
    assert computed == photos
    np.testing.assert_allclose(encoded, copied, atol=0.02)


@pytest.mark.parametrize(
    ("given", "used", "compared"),
    [
        ({}, ("siglip", SIGLIP_WEIGHTS), True),
        ({"image_encoder": "resnet50"}, ("resnet50", "timm/resnet50.a1_in1k"), False),
        ({"image_weights": "google/siglip2-large"}, ("siglip", "google/siglip2-large"), True),
        ({"inputs": "text"}, ("siglip", SIGLIP_WEIGHTS), False),
        ({"use_position": False}, ("siglip", SIGLIP_WEIGHTS), False),
    ],
)
def test_newsroom_needs_passages_only_to_compare_them_with_siglips_photos(given, used, compared):
    settings = resolve({"preset": "newsroom", **given})
    assert (settings.images.image_encoder, settings.images.image_weights) == used
    assert ("passages" in settings.feature_names) == compared


def test_the_first_siglip_is_padded_with_its_end_token(siglip, tmp_path):
    folder = shutil.copytree(siglip, tmp_path / "first")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = resolve({"image_encoder": "siglip", "image_weights": folder})
    encoder = PassageEncoder(SiglipEncoder(settings.images, Hardware("cpu", "float32")))
    assert encoder.ids(["a boat"])[0, -1] == tokenizer.token_to_id("</s>")
