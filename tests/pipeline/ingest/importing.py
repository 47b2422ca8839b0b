"""Importing a source as Ingest does, and reading back its tables."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pipeline.ingest.formats import recognise
from pipeline.ingest.source import ImportRequest
from pipeline.ingest.stage import ingest
from pipeline.settings import resolve
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import ARTICLES, NOTICES, RECORDS, REJECTS

CAPTION = "Ilse Varga steers the ferry into Port Ansley on Monday."
BODY = [
    "The Ansley ferry sailed again on Monday, after most of a winter spent in the dry dock at Tern Point.",
    "Forty passengers made the first crossing, which took its captain a little less than an hour.",
    "The county paid twice what it had planned for the new hull, and says that fares must rise in May.",
]


@dataclass
class Imported:
    outcome: WorkSummary
    records: list
    texts: dict
    rejects: list
    notices: list

    @property
    def pairs(self):
        return {record.image: record.caption for record in self.records}

    @property
    def reasons(self):
        return {reject.sample_id: reject.reason for reject in self.rejects}

    @property
    def kinds(self):
        return {(notice.sample_id, notice.kind) for notice in self.notices}

    def text(self, record):
        return self.texts[record.article_key]


def load(path, fetched=Path("unused"), recognise=recognise, **options):
    settings = resolve({"source": path, **options})
    request = ImportRequest(
        path=Path(path).resolve(), settings=settings.source, download=settings.download, fetched=fetched
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outcome = ingest(recognise(request), settings.source, folder)
        texts = {article.article_key: article.text for article in ARTICLES.read(folder)}
        result = Imported(outcome, [*RECORDS.read(folder)], texts, [*REJECTS.read(folder)], [*NOTICES.read(folder)])
    assert outcome.figures["records_in"] == len(result.records) + len(result.rejects)
    assert {record.article_key for record in result.records} == set(texts)
    return result


def write(path, content):
    """Bytes and text as they are; anything else as JSON, a row a line if the name ends in .jsonl."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, bytes | str):
        content = "".join(json.dumps(row) + "\n" for row in content) if path.suffix == ".jsonl" else json.dumps(content)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
