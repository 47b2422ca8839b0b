"""What the desk takes from a newsroom's archive. All names here are invented."""

import pytest

from pipeline.archive import archive_titles, default_run
from pipeline.captioner import Captioner
from pipeline.writers.brief import Written
from pipeline.writers.decoder import DecoderWriter
from tests.building import stories
from tests.pipeline.subjects.stories import MODEL


@pytest.mark.parametrize(
    ("writes_well", "test_photos", "is_used"), [(True, 24, True), (False, 24, False), (True, 8, False)]
)
def test_a_run_is_the_default_only_if_it_beat_the_rules(
    desk, bart, siglip, monkeypatch, writes_well, test_photos, is_used
):
    held_out = [record | {"split": "test", "where": "Ansley"} for record in stories(test_photos // 2, 10)]
    published = {(record["headline"], record["position"]): record["caption"] for record in held_out}
    desk.write([record | {"article": f"Ours.\n{record['article']}"} for record in desk.records()[:10]] + held_out)

    def write(self, briefs, count):
        keys = [(brief.story.text.partition("\n")[0], brief.features.position.paragraphs_before) for brief in briefs]
        return [[Written(published[key] if writes_well else "zzz", (), -1.0)] for key in keys]

    monkeypatch.setattr(DecoderWriter, "write", write)
    options = {"text_encoder": bart, "decoder": "bart", "image_encoder": "siglip", "image_weights": siglip}
    options |= {"inputs": "image,text", "use_position": True, "find_subject": True, "steps": 1, "guidance": "auto"}
    desk.build(**options, max_caption_tokens=40)  # The preset's own value leaves the run's name plain.
    run = desk.task("TrainDecoder", **options).result.details.run
    assert default_run(desk.data) == (run if is_used else "rules")

    desk.build("TrainDecoder", seed=1)  # It has random encoders, so it is passed over although it is the newest.
    assert Captioner(data_dir=desk.data.root).name == run


def test_a_run_with_random_encoders_is_never_the_default(desk):
    assert default_run(desk.data) == "rules"


def test_a_title_comes_from_the_newest_caption_that_has_one(desk):
    captions = {
        "2020-01-01": "Councilwoman Maria Lopez speaks.",
        "2022-01-01": "Mayor Maria Lopez speaks.",
        "2023-01-01": "Maria Lopez speaks.",
    }
    desk.write([{"article": "A story.", "date": date, "caption": caption} for date, caption in captions.items()])
    desk.build("BuildFeatures", allow_shrink=True)
    (entry,) = archive_titles(desk.data, ["Maria Lopez", "David Chen"], MODEL)
    assert (entry.name, entry.title, entry.source) == ("Maria Lopez", "Mayor", "the archive's caption of 2022-01-01")
