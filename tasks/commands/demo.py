"""The end of `make demo`: a story of the built-in sample, drafted under several templates and then at the desk."""

import json
from pathlib import Path

from pipeline import sample
from pipeline.captioner import Captioner
from pipeline.desk.job import PAGE, desk
from tasks.engine.options import given_options
from tasks.report import Report

_TEMPLATES = ("auto", "who+context", "who+when+context", "where", "who+when+where+context")
_OUT = Path("demo")


def main() -> None:
    records = [json.loads(line) for line in sample.RECORDS.read_text(encoding="utf-8").splitlines()]
    record = next(record for record in records if record["split"] == "test")
    photos = [sample.RECORDS.parent / each["image"] for each in records if each["article_id"] == record["article_id"]]
    data_dir = given_options().get("data_dir", "data")
    captioner = Captioner("newsroom", data_dir)
    print(f"\n{captioner.name} on {photos[0].name}, from the invented story {record['headline']!r}")
    for template in _TEMPLATES:
        story = {"headline": record["headline"], "position": record.get("position")}
        (draft,) = captioner(photos[0], record["article"], template=template, **story)
        print(f"\n--template {template}\n{draft.as_text()}")
    print(f"\nThe sample's own caption:\n{record['caption']}")
    print("\nOpen the reports in a browser. So few captions are too few for `base`, which learns from nothing.")
    print(*(Report(preset=preset).document for preset in ("base", "newsroom")), sep="\n")

    _OUT.mkdir(exist_ok=True)
    (_OUT / "story.md").write_text("\n\n".join([f"# {record['headline']}", *record["article"].splitlines()]), "utf-8")
    desk(_OUT / "story.md", photos, _OUT, run="newsroom", data_dir=data_dir)
    print(f"\nThat story's photos, as an editor would check them:\n{(_OUT / PAGE).resolve()}")


if __name__ == "__main__":
    main()
