"""Writes a page on which people rate captions, blind and shuffled, and the key that says who wrote each."""

import random
from collections.abc import Sequence

from pipeline.analysis import newest_parts, with_samples
from pipeline.pages import data_address, write_page
from pipeline.settings.templates import AUTO
from warehouse.errors import JoganicError
from warehouse.hashing import digest
from warehouse.layout import DataDir
from warehouse.stages.current_build import CurrentBuild
from warehouse.tables.schemas import CAPTIONS, SURVEY_KEY, SurveyFolder
from warehouse.trained.names import name_in_tables

PUBLISHED = "published"  # the system that stands for the published captions
DEFAULT_PHOTOS = 200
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


def _system_captions(data: DataDir, build: CurrentBuild, system: str, split: str) -> tuple[str, dict[str, str]]:
    """Return the system `RUN` or `RUN:GUIDANCE` as the tables spell it, and its captions by sample id."""
    name, _, guidance = system.partition(":")
    run = name_in_tables(data, name)
    parts = newest_parts(data, build, run, split, guidance or AUTO)
    rows = [row for part in parts for row in CAPTIONS.read_part(part)]
    pairs = with_samples(rows, build.samples({row.sample_id for row in rows}))
    spelling = run if rows[0].guidance == AUTO else f"{run}:{rows[0].guidance}"
    return spelling, {row.sample_id: row.caption for _, row in pairs}


def export_survey(
    data: DataDir, systems: Sequence[str], folder: SurveyFolder, *, photo_count: int | None, split: str, seed: int
) -> int:
    """Write the page and its key, and return the number of captions to rate. The published ones are among them."""
    if photo_count is not None and not 1 <= photo_count <= MAX_PHOTOS:
        raise JoganicError(f"--photos must be from 1 to {MAX_PHOTOS:,}, not {photo_count}.")
    if folder.key.exists() or folder.page.exists():
        raise JoganicError(f"{folder.path} holds a survey already, whose ratings need its key. Choose another folder.")
    build = CurrentBuild(data)
    drafts_of = dict(_system_captions(data, build, system, split) for system in systems)
    samples = build.samples(set.intersection(*map(set, drafts_of.values())))  # those that every system has drafted
    published = {name: sample.caption for name, sample in samples.items() if sample.caption and sample.download_key}
    if not published:
        raise JoganicError(
            f"These runs share no {split} photo of the current build that has a published caption, which raters "
            "must see beside the drafts. Build from a source with photos and captions, or choose another --split."
        )
    photo_count = photo_count or min(DEFAULT_PHOTOS, len(published))
    if photo_count > len(published):
        raise JoganicError(f"These runs share only {len(published)} of the current build's photos. Lower --photos.")

    captions_of = {PUBLISHED: published, **drafts_of}
    generator = random.Random(seed)
    chosen = [samples[sample_id] for sample_id in generator.sample(sorted(published), photo_count)]
    bodies = build.bodies(chosen)
    items: dict[str, object] = {}  # the key's entry for each caption, under the id that the page gives it
    photos = []
    for sample in chosen:
        systems_of: dict[str, list[str]] = {}  # a caption that two systems wrote is rated once
        for system, captions in captions_of.items():
            systems_of.setdefault(captions[sample.sample_id], []).append(system)
        shown = []
        for text in generator.sample(sorted(systems_of), len(systems_of)):
            item = f"c{len(items) + 1}"
            items[item] = {"sample_id": sample.sample_id, "article_id": sample.article_id, "systems": systems_of[text]}
            shown.append({"item": item, "text": text})
        image = data_address(build.jpeg(sample) or b"", "image/jpeg")
        story = bodies[sample.sample_id]
        photos.append({"image": image, "headline": sample.headline, "story": story, "captions": shown})
    survey_id = f"s{digest(photos, items)[:10]}"
    folder.path.mkdir(parents=True, exist_ok=True)
    write_page(folder.page, "rating", survey={"id": survey_id, "questions": QUESTIONS, "photos": photos})
    SURVEY_KEY.write(folder.key, {"survey": survey_id, "systems": list(captions_of), "items": items})
    return len(items)
