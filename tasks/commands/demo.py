"""The end of `make demo`: a photo of the built-in sample, drafted under several templates."""

import json

from pipeline import sample
from pipeline.captioner import Captioner
from pipeline.drafting.draft import draft_text
from tasks.engine.options import given_options
from tasks.report import Report

_TEMPLATES = ("auto", "who+context", "who+when+context", "where", "who+when+where+context")


def main() -> None:
    records = map(json.loads, sample.RECORDS.read_text(encoding="utf-8").splitlines())
    record = next(record for record in records if record["split"] == "test")
    photo = sample.RECORDS.parent / record["image"]
    captioner = Captioner("newsroom", given_options().get("data_dir", "data"))
    print(f"\n{captioner.run.name} on {photo.name}, from the invented story {record['headline']!r}")
    for template in _TEMPLATES:
        story = {"headline": record["headline"], "position": record.get("position")}
        (draft,) = captioner(photo, record["article"], template=template, **story)
        print(f"\n--template {template}\n{draft_text(draft)}")
    print(f"\nThe sample's own caption:\n{record['caption']}")
    print("\nOpen the reports in a browser. So few captions are too few for `base`, which learns from nothing.")
    print(*(Report(preset=preset).document for preset in ("base", "newsroom")), sep="\n")


if __name__ == "__main__":
    main()
