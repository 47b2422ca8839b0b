"""How true an editor's drafts are: `python -m benchmarks.witnesses DATA_DIR RUN [--drafts FILE]`.

RUN is a run or `rules`. The current build's test photos are drafted without positions three times: bare, with the
published caption's people as tags, and with them as keywords. `--drafts` saves them, to be read beside the photos.
"""

import argparse
import dataclasses
import json
from pathlib import Path

import numpy as np

from pipeline.captioner import Captioner
from pipeline.drafting.draft import PhotoRequest, StoryRequest, Witnesses
from pipeline.drafting.workload import Workload
from pipeline.labels import label_captions
from pipeline.subjects.names import has_surname, name_words
from pipeline.writers.cache import FeatureCache, SampleKeys
from warehouse.items.photos import People
from warehouse.stages.current_build import CurrentBuild

OTHER_KEYWORDS = ("news", "portrait", "city", "meeting")
WITNESSES = {
    "bare": lambda names: Witnesses(),
    "tags": lambda names: Witnesses(tags=People(tuple(names), False)),
    "keywords": lambda names: Witnesses(keywords=(*OTHER_KEYWORDS, *(name.lower() for name in names))),
}


def people_in(text, model):
    """Return the names that spaCy finds, so that the measure does not depend on our own finding of people."""
    (labels,) = label_captions([text], model)
    names = (" ".join(name_words(mention.text)) for mention in labels.mentions if mention.label == "PERSON")
    return list(dict.fromkeys(filter(None, names)))


def shown_people(sample, story):
    """Return the full names in the published caption that the story has too."""
    return [name for name in people_in(sample.caption, story.spacy_model) if " " in name and name in story.text]


def draft_all(drafter, workload, cache, witnesses_of):
    """Yield a row for each test photo. Where people are supplied, photos without any are left out."""
    for story, samples in workload.stories():
        samples = [sample for sample in samples if workload.is_wanted(sample) and sample.caption]
        shown = [shown_people(sample, story) for sample in samples]
        is_bare = witnesses_of is WITNESSES["bare"]
        wanted = [(sample, names) for sample, names in zip(samples, shown, strict=True) if names or is_bare]
        photos = [
            PhotoRequest(cache[SampleKeys.of(sample).unplaced()], witnesses_of(names)) for sample, names in wanted
        ]
        drafted = drafter.draft([StoryRequest(story, photos)]) if photos else []
        for (sample, names), drafts in zip(wanted, drafted, strict=True):
            draft = drafts.drafts[0]
            first_sentence = "".join(part.text for part in draft.parts if part.kind != "context")
            yield {
                "id": sample.sample_id,
                "published": sample.caption,
                "shown": names,
                "draft": draft.caption,
                "parts": draft.parts,
                "named": people_in(first_sentence.replace("[name]", "Someone"), story.spacy_model),
                "named_anywhere": people_in(draft.caption.replace("[name]", "Someone"), story.spacy_model),
                "choices": [choice.name for choice in drafts.choices[:3]],
                "choice_drafts": [choice.draft.caption for choice in drafts.choices[:3]],
                "best_guess": drafts.best_guess.caption,
                "alt_text": drafts.alt_text,
            }


def names_someone_else(row):
    return not all(has_surname(row["published"], name) for name in row["named"])


def is_among_choices(row):
    return any(has_surname(choice, name) for choice in row["choices"] for name in row["shown"])


def names_just_the_shown(row):
    has_all = all(has_surname(row["draft"], name) for name in row["shown"])
    return has_all and all(has_surname(" ".join(row["shown"]), name) for name in row["named_anywhere"])


def share(question, rows):
    return f"{100 * np.mean([question(row) for row in rows]):.1f}% of {len(rows)}"


def measure(drafter, workload, cache):
    rows = {way: list(draft_all(drafter, workload, cache, witnesses_of)) for way, witnesses_of in WITNESSES.items()}
    print("Bare photos whose draft names anyone:", share(lambda row: bool(row["named"]), rows["bare"]))
    print("Bare photos whose draft names someone who is not shown:", share(names_someone_else, rows["bare"]))
    print("The person is among three choices:", share(is_among_choices, [row for row in rows["bare"] if row["shown"]]))
    for way in ("tags", "keywords"):
        print(f"All of the {way} are named, and nobody else:", share(names_just_the_shown, rows[way]))
    return rows


def load(data_dir, run, **settings):
    captioner = Captioner(run, data_dir, **settings)
    data, settings = captioner.data, captioner.settings
    build = CurrentBuild(data)
    workload = Workload(data, build.output, build.ingested.folder, settings)
    cache = FeatureCache(data, build.output.stores, captioner.encoders)
    drafter = dataclasses.replace(captioner.drafter, scene_vectors=cache.scene_vectors(), choices=3)
    return drafter, workload, cache


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("run")
    parser.add_argument("--drafts", type=Path)
    arguments = parser.parse_args()
    rows = measure(*load(arguments.data_dir, arguments.run))
    if arguments.drafts:
        arguments.drafts.write_text(json.dumps(rows, ensure_ascii=False, indent=1), encoding="utf-8")


if __name__ == "__main__":
    main()
