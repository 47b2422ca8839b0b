"""The built-in sample: invented, model-written local-news stories with pictures drawn by code."""

from pathlib import Path

RECORDS: Path = Path(__file__).with_name("records.jsonl")
