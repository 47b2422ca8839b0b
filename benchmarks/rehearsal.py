"""Writes a small stand-in for GoodNews and for the published entity vectors, on which to rehearse the paper's route.

python -m benchmarks.rehearsal rehearsal/

The stories are generated from a few words, and the photos are drawn by code.
"""

import argparse
import json
import random
from pathlib import Path

from benchmarks.planted import archives

_SPLITS = ("train",) * 8 + ("val", "test")
_CITIES = ("Paris", "Boston", "London", "Chicago")
_DAYS = ("Monday", "Tuesday", "Friday", "Sunday")
_SETTINGS = """# These settings make the paper's model small, and replace its encoders by ones with random weights.
[joganic]
text_encoder = roberta
image_encoder = tiny
image_weights = random
width = 64
heads = 2
steps = 400
learning_rate = 0.002
"""


def write_rehearsal(folder: Path, articles: int) -> None:
    """Write goodnews/ in the data set's own layout, vectors.txt, a text encoder with random weights, and luigi.cfg."""
    chance = random.Random(0)
    people = archives.distinct_people(chance)
    photos = folder / "goodnews" / "images"
    photos.mkdir(parents=True)
    dataset, splits, trades, texts = {}, {}, {}, []
    for number in range(articles):
        article_id = f"{number:024x}"
        person, trade = people[number], chance.choice(archives.TRADES)
        colour, city, day = chance.choice(list(archives.COLOURS)), chance.choice(_CITIES), chance.choice(_DAYS)
        lead = f"{person} sailed from {city} on {day}."
        body = " ".join(archives.filler(chance, chance.randint(5, 30)))
        ending = chance.choice(["", f" in {city}", f" on {day}"])
        caption = f"The {trade} sailed a {colour} boat{ending}."

        dataset[article_id] = {"headline": {"main": "Boat Sails"}, "article": f"{lead} {body}"}
        dataset[article_id]["images"] = {"0": caption}
        splits[f"{article_id}_0"] = _SPLITS[number % len(_SPLITS)]
        archives.draw_boat(photos / f"{article_id}_0.jpg", colour, chance)
        trades[person] = trade
        texts += [f"Boat Sails\n{lead} {body}", caption]

    (folder / "goodnews" / "captioning_dataset.json").write_text(json.dumps(dataset))
    (folder / "goodnews" / "img_splits.json").write_text(json.dumps(splits))
    archives.write_vectors(folder / "vectors.txt", trades)
    archives.write_text_encoder(folder / "roberta", texts)
    (folder / "luigi.cfg").write_text(_SETTINGS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="A new folder")
    folder = parser.parse_args().folder
    if folder.exists():
        raise SystemExit(f"ERROR: {folder} already exists. Name a new folder.")
    write_rehearsal(folder, articles=600)
    print(f"Wrote goodnews/, vectors.txt, roberta/ and luigi.cfg in {folder}.")


if __name__ == "__main__":
    main()
