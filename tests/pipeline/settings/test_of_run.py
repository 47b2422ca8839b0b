"""Settings that are added, and presets that change, after a run was stored."""

from dataclasses import dataclass

import pytest

from pipeline.settings import resolve
from pipeline.settings.features import ImageSettings
from pipeline.settings.fields import setting
from pipeline.settings.of_run import options_with, settings_of, variant_name
from pipeline.settings.presets import PRESETS
from pipeline.settings.weights import WEIGHTS_FILE, cached_revision, model_folder
from pipeline.writers.batches import INPUT_VERSION
from pipeline.writers.loading import load_decoder
from tests.tables import make_run
from warehouse.errors import JoganicError
from warehouse.hashing import digest


@dataclass(frozen=True, kw_only=True)
class Grown(ImageSettings):
    zoom: int = setting(2, "Added later", before=1)


def test_a_new_setting_is_in_no_fingerprint_or_store_name_at_its_earlier_value():
    assert Grown(zoom=1).fingerprinted() == ImageSettings().fingerprinted()
    assert Grown(zoom=1).store_name("model") == ImageSettings().store_name("model") == digest("model")
    assert Grown().fingerprinted()["zoom"] == 2
    assert len({Grown(zoom=zoom).store_name("model") for zoom in (1, 2, 3)}) == 3


def test_a_run_that_lacks_a_setting_gets_its_earlier_value_and_not_the_default(tmp_path, monkeypatch):
    stored = {name: value for name, value in resolve({"preset": "tiny"}).flat().items() if name != "photo_side"}
    run = make_run(tmp_path, "tiny-00000001", settings=stored)
    monkeypatch.setitem(PRESETS["tiny"], "photo_side", 384)
    assert settings_of(run).download.photo_side == 256
    with pytest.raises(JoganicError, match="trained with --photo-side 256"):
        options_with(run, {"photo_side": 384})


def test_a_run_keeps_its_decoding_and_its_name_when_its_preset_changes(tmp_path, monkeypatch):
    run = make_run(tmp_path, "newsroom-00000001")
    monkeypatch.setitem(PRESETS["newsroom"], "candidates", 4)
    assert settings_of(run).decoding.candidates == 8
    assert variant_name(run, settings_of(run)) == run.name
    assert variant_name(run, resolve({"preset": "newsroom"})) == f"{run.name}+candidates=4"


def test_a_run_keeps_the_hub_revision_that_it_was_trained_with(tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--facebook--bart-base"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    def release(commit):
        for folder in ("refs", f"snapshots/{commit}"):
            (repository / folder).mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "main").write_text(commit)
        (repository / "snapshots" / commit / WEIGHTS_FILE).touch()

    release("a" * 40)
    run = make_run(tmp_path, "newsroom-00000001", hub_revisions={"text_encoder": cached_revision("facebook/bart-base")})
    assert settings_of(run).text.text_encoder == "facebook/bart-base"
    release("b" * 40)
    assert model_folder(settings_of(run).text.text_encoder, (WEIGHTS_FILE,), "").name == "a" * 40


def test_a_run_with_later_inputs_is_refused(tmp_path):
    with pytest.raises(JoganicError, match="Upgrade joganic"):
        load_decoder(make_run(tmp_path, "tiny-00000001", input_version=INPUT_VERSION + 1))
