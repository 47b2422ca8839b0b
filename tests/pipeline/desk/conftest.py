import pytest

from pipeline.captioner import Captioner
from pipeline.desk.job import desk
from pipeline.features.descriptions import Description
from tests.pages import chromium
from tests.pipeline.desk.making import STORY, Page, photo


class SeesASpeaker:
    """Stands in for the vision model, which is the only part of these drafts that is not real."""

    chunk_size = 8

    def __init__(self):
        self.photos_seen = 0

    def identity(self):
        return "a speaker"

    def __call__(self, jpegs):
        self.photos_seen += len(jpegs)
        return [Description("A woman is speaking at a podium.", "The person is speaking.").pack() for _ in jpegs]


@pytest.fixture(scope="session")
def _captioner(siglip, tmp_path_factory):
    models = {"image_weights": siglip, "spacy_model": "en_core_web_sm", "vision_model": "none"}
    captioner = Captioner.for_desk("rules", tmp_path_factory.mktemp("no_data"), **models)
    captioner.encoders["descriptions"] = SeesASpeaker()
    return captioner


@pytest.fixture
def captioner(_captioner, monkeypatch):
    """Every desk of the test drafts with this one, so that the models are loaded once."""
    monkeypatch.setattr(Captioner, "for_desk", lambda *arguments, **settings: _captioner)
    return _captioner


@pytest.fixture
def run_desk(captioner, tmp_path):
    """Draft story.txt and photos/ into today/. They begin as an invented story and three bare photos."""
    (tmp_path / "story.txt").write_text(STORY)
    for seed, name in enumerate("abc"):
        photo(tmp_path / "photos" / f"{name}.jpg", seed)

    def run(out="today", **keywords):
        return desk(tmp_path / "story.txt", tmp_path / "photos", tmp_path / out, run="rules", **keywords)

    return run


@pytest.fixture(scope="session")
def _shared_browser(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("browser")
    with chromium(program, folder) as driver:
        yield driver, folder / "saved"


@pytest.fixture
def page(_shared_browser, tmp_path):
    """today/review.html in a laptop's Chromium, with empty storage. A script error fails the test."""
    driver, downloads = _shared_browser
    page = Page(driver, tmp_path / "today" / "review.html", downloads)
    page.resize(1280, 720)
    yield page
    errors = [entry["message"] for entry in driver.get_log("browser") if entry["level"] == "SEVERE"]
    if driver.current_url.startswith("file:"):
        driver.execute_script("localStorage.clear()")
    driver.get("about:blank")
    assert errors == []
