"""A blind, shuffled page of captions to rate."""

import random
from collections.abc import Sequence

from pipeline.pages import data_address, write_page
from pipeline.settings.templates import AUTO, guidance_name
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.lookup import caption_parts, name_in_tables
from warehouse.tables.schemas import CAPTIONS
from warehouse.tables.surveys import SURVEY_KEY, SurveyFolder

PUBLISHED = "published"
MAX_PHOTOS = 2_000
QUESTIONS = {
    "image": {
        "asks": "Does it fit the photo? Ignore its grammar.",
        "answers": [
            "It is about something else",
            "It is about this photo, but gets something wrong",
            "It is right, but leaves out something important",
            "It is right, and has what matters",
        ],
    },
    "article": {
        "asks": "Does it carry the story? Ignore its grammar.",
        "answers": [
            "It is on another subject",
            "It is on the subject, but at odds with the story",
            "It agrees with the story, but lacks a main fact",
            "It agrees with the story, and has the main facts",
        ],
    },
    "sentence": {
        "asks": "Does it read well? Ignore whether it is true.",
        "answers": [
            "I cannot make sense of it",
            "It takes effort",
            "It is clear, with a stumble",
            "It is clear at once",
        ],
    },
}


def _captions(data: DataDir, build: CurrentBuild, system: str, split: str) -> tuple[str, dict[str, str]]:
    """`RUN` or `RUN:GUIDANCE`, spelled as in the tables, and its captions by sample."""
    name, _, guidance = system.partition(":")
    run = name_in_tables(data, name)
    builds = caption_parts(data, run, split, guidance_name(guidance or AUTO))
    parts = builds.get(build.name) or list(builds.values())[-1]
    rows = {row.sample_id: row for part in parts for row in CAPTIONS.read_part(part)}
    # Another build may be of another source, in which the same id is another photo.
    captions = {
        name: rows[name].caption
        for name, sample in build.samples(rows).items()
        if (sample.article_id, sample.caption) == (rows[name].article_id, rows[name].reference)
    }
    return f"{run}:{next(iter(rows.values())).guidance}".removesuffix(f":{AUTO}"), captions


def export_survey(
    data: DataDir, systems: Sequence[str], count: int, split: str, seed: int, folder: SurveyFolder
) -> int:
    """Return the number of captions to rate. The published caption is always among them."""
    if not 1 <= count <= MAX_PHOTOS:
        raise JoganicError(f"--photos must be from 1 to {MAX_PHOTOS:,}, not {count}.")
    if folder.key.exists() or folder.page.exists():
        raise JoganicError(f"{folder.path} holds a survey already, whose ratings need its key. Choose another folder.")
    build = CurrentBuild(data)
    captions = dict(_captions(data, build, system, split) for system in systems)
    samples = build.samples(set.intersection(*map(set, captions.values())))
    captions[PUBLISHED] = {
        name: sample.caption for name, sample in samples.items() if sample.caption and sample.download_key
    }
    if not captions[PUBLISHED]:
        raise JoganicError(
            f"These runs share no {split} photo of the current build that has a published caption, which raters "
            "must see beside the drafts. Build from a source with photos and captions, or choose another --split."
        )
    if count > len(captions[PUBLISHED]):
        raise JoganicError(
            f"These runs share {len(captions[PUBLISHED])} captioned photos of the current build. Lower --photos."
        )
    chance = random.Random(seed)
    chosen = [samples[name] for name in chance.sample(sorted(captions[PUBLISHED]), count)]
    bodies, items, photos = build.bodies(chosen), dict[str, object](), []
    for sample in chosen:
        by_text: dict[str, list[str]] = {}  # a caption that two systems wrote is rated once
        for system, own in captions.items():
            by_text.setdefault(own[sample.sample_id], []).append(system)
        shown = []
        for text in chance.sample(sorted(by_text), len(by_text)):
            item = f"c{len(items) + 1}"
            items[item] = {"sample_id": sample.sample_id, "article_id": sample.article_id, "systems": by_text[text]}
            shown.append({"item": item, "text": text})
        image = data_address(build.jpeg(sample) or b"", "image/jpeg")
        photos.append(
            {"image": image, "headline": sample.headline, "story": bodies[sample.sample_id], "captions": shown}
        )
    name = f"s{digest(photos, items)[:10]}"
    folder.path.mkdir(parents=True, exist_ok=True)
    write_page(folder.page, "rating", survey={"id": name, "questions": QUESTIONS, "photos": photos})
    SURVEY_KEY.write(folder.key, {"survey": name, "systems": [PUBLISHED, *list(captions)[:-1]], "items": items})
    return len(items)
