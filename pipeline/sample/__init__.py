"""The built-in sample: invented, model-written local-news stories with pictures drawn by code."""

import json
from pathlib import Path

from warehouse.hashing import digest

RECORDS: Path = Path(__file__).with_name("records.jsonl")
STORY: Path = Path(__file__).with_name("story")  # It has real photos, for the desk.


def articles() -> list[str]:
    """Return the body of each story, once."""
    lines = RECORDS.read_text(encoding="utf-8").splitlines()
    return list(dict.fromkeys(json.loads(line)["article"] for line in lines))


def article_keys() -> set[str]:
    """Return the keys that the sample's articles have in a build, by which it is known wherever it was copied."""
    records = map(json.loads, RECORDS.read_text(encoding="utf-8").splitlines())
    return {digest(f"{record['headline']}\n{record['article']}") for record in records}
