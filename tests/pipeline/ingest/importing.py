"""Importing a source through the task Ingest, and reading back its tables."""

import json
import tempfile
from dataclasses import dataclass

from tasks import Ingest
from warehouse.stages.manifest import Output
from warehouse.tables.records import ARTICLES, NOTICES, RECORDS, REJECTS

CAPTION = "Ilse Varga steers the ferry into Port Ansley on Monday."
BODY = [
    "The Ansley ferry sailed again on Monday, after most of a winter spent in the dry dock at Tern Point.",
    "Forty passengers made the first crossing, which took its captain a little less than an hour.",
    "The county paid twice what it had planned for the new hull, and says that fares must rise in May.",
]


@dataclass
class Imported:
    outcome: Output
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


def load(path, data_dir=None, **options):
    """Run the task without Luigi's worker, which would turn its error into a log line."""
    with tempfile.TemporaryDirectory() as scratch:
        task = Ingest(source=path, data_dir=data_dir or scratch, force="Ingest", **options)
        task.run()
        outcome = task.result
        folder = outcome.folder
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
