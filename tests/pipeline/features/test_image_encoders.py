"""Models of timm and transformers, against those libraries' own way of running them."""

import io

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.models._hub import save_for_hf

from pipeline import sample
from pipeline.features.image import image_encoder
from pipeline.photos.prepare import prepare_photo
from pipeline.settings import resolve
from pipeline.settings.weights import WEIGHTS_FILE
from warehouse.errors import JoganicError

JPEG = prepare_photo(next((sample.RECORDS.parent / "pictures").glob("ferry*")).read_bytes()).jpeg
PHOTO = Image.open(io.BytesIO(JPEG))
SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 16}


def encoder(name, weights):
    return image_encoder(resolve({"image_encoder": name, "image_weights": weights, "precision": "float32"}))


@pytest.mark.parametrize(("name", "shape"), [("test_vit", (101, 64)), ("test_convnext", (25, 64))])
@torch.no_grad()
def test_a_timm_model_has_its_own_size_and_preprocessing(tmp_path, name, shape):
    stock = timm.create_model(name).eval()
    save_for_hf(stock, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(stock))
    expected = stock.forward_features(transform(PHOTO)[None])[0]
    expected = expected if expected.ndim == 2 else expected.flatten(1).T
    for ours in (encoder("timm", tmp_path), encoder(name, tmp_path), encoder(name, tmp_path / WEIGHTS_FILE)):
        np.testing.assert_allclose(ours.grids([JPEG])[0], expected, atol=1e-5)
    size = encoder(name, "random").size()
    assert (size.rows, size.width) == expected.shape == shape and size.side == 160


def test_weights_that_do_not_fit_are_refused(tmp_path):
    save_for_hf(timm.create_model("test_vit"), tmp_path, safe_serialization=True)
    tensors = load_file(tmp_path / WEIGHTS_FILE)
    save_file({name: value for name, value in tensors.items() if name != "cls_token"}, tmp_path / "part.safetensors")
    for name, weights, words in [
        ("test_vit", tmp_path / "part.safetensors", "see cls_token"),
        ("test_convnext", tmp_path, "is no test_convnext"),
        ("resnet18", tmp_path, "--image-encoder timm"),
        ("resnet5O", "random", "Did you mean 'resnet50'"),
        ("timm", "random", "no architecture"),
        ("transformers", "random", "repository or a folder"),
    ]:
        with pytest.raises(JoganicError, match=words):
            encoder(name, weights)([JPEG])


@pytest.mark.parametrize("family", ["vit", "siglip"])
@torch.no_grad()
def test_a_transformers_model_has_its_own_size_and_preprocessing(tmp_path, family):
    vision = {**SMALL, "image_size": 48}
    sizes = vision if family == "vit" else {"vision_config": vision, "text_config": SMALL}
    stock = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes)).eval()
    processor = transformers.ViTImageProcessor(size={"height": 48, "width": 48}, image_mean=[0.1, 0.2, 0.3])
    stock.save_pretrained(tmp_path), processor.save_pretrained(tmp_path)
    expected = getattr(stock, "vision_model", stock)(**processor(PHOTO, return_tensors="pt")).last_hidden_state[0]
    ours = encoder("transformers", tmp_path)
    np.testing.assert_allclose(ours.grids([JPEG])[0], expected, atol=1e-5)
    assert (ours.size().rows, ours.size().width) == expected.shape
