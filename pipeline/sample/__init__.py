"""The built-in sample: invented, model-written local-news stories with pictures drawn by code."""

import json
from pathlib import Path

RECORDS: Path = Path(__file__).with_name("records.jsonl")


def articles() -> list[str]:
    lines = RECORDS.read_text(encoding="utf-8").splitlines()
    return list(dict.fromkeys(json.loads(line)["article"] for line in lines))
