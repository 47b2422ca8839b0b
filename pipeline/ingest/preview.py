"""Shows how a source will be read, without making a request or writing a file."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from pipeline.ingest.added import AddedCaptions
from pipeline.ingest.deduplicate import PendingRecords
from pipeline.ingest.formats import recognise
from pipeline.ingest.source import NYT_API, ImportRequest, Source, Unusable
from pipeline.ingest.stage import results_of
from pipeline.settings import Settings
from pipeline.text_tables import counted
from warehouse.errors import JoganicError

_SHOWN_ROWS = 3
_SHOWN_FIELDS = ("sample_id", "headline", "article", "image", "position", "caption", "credit", "reason", "detail")
_WIDTH = 110


@dataclass
class Preview:
    source: Source
    records: list[dict[str, Any]]  # in the source's order
    rejects: list[dict[str, Any]]
    added_count: int
    is_whole: bool

    def count(self, field: str) -> int:
        return len([record for record in self.records if record[field] is not None])

    def lines(self) -> Iterator[str]:
        yield f"Format: {self.source.format}, in {len(self.source.files):,} file(s)"
        if self.source.columns:
            yield "Columns: " + ", ".join(f"{field}={name}" for field, name in sorted(self.source.columns.items()))
        if self.added_count:
            yield f"Added: {self.added_count:,} captions in {self.source.added}"
        for row in (*self.records[:_SHOWN_ROWS], *self.rejects[:_SHOWN_ROWS]):
            yield ""
            yield from (f"  {name:<10} {_shortened(row[name])}" for name in _SHOWN_FIELDS if row.get(name) is not None)
        photos, captions, positions = map(self.count, ("image", "caption", "position"))
        yield f"\n{len(self.records):,} records: {photos:,} photos, {captions:,} captions, {positions:,} positions"
        yield f"{len(self.rejects):,} rejects: {counted(Counter(reject['reason'] for reject in self.rejects))}"
        yield f"Notices: {counted(Counter(kind for record in self.records for kind in record['notices']))}"
        if not self.is_whole:
            yield "Only the source's start was read. `--records 0` reads it all."


def _shortened(value: object) -> str:
    text = "".join(filter(str.isprintable, " ".join(str(value).split())))
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}…"


def preview(path: Path, settings: Settings, count: int) -> Preview:
    """Read the first `count` records, or all if it is 0."""
    if settings.source.source == NYT_API:
        raise JoganicError("A preview makes no request. Give it saved replies, or run Ingest for one day.")
    offline = replace(settings.source, fetch_pages="false")
    source = recognise(ImportRequest(path=path, settings=offline, download=settings.download, fetched=Path()))
    with closing(PendingRecords(limit=0)) as pending, closing(results_of(source, offline)) as results:
        order: dict[str, int] = {}
        for result in islice(results, count or None):
            if isinstance(result, Unusable):
                pending.reject(result)
            else:
                pending.add(result)
                order.setdefault(result.record.sample_id, len(order))
        is_whole = next(results, None) is None
        pending.deduplicate()
        texts = {article.article_key: article.text for article in pending.articles()}
        notices = defaultdict(list)
        for notice in pending.notices():
            notices[notice.sample_id].append(notice.kind)
        records = []
        for record in sorted(pending.records(), key=lambda record: order[record.sample_id]):
            text = texts[record.article_key]
            body = text.partition("\n")[2] if record.headline else text
            records.append(asdict(record) | {"article": body, "notices": notices[record.sample_id]})
        rejects = [asdict(reject) for _, reject in pending.rejects()]
        return Preview(source, records, rejects, len(AddedCaptions(source, offline)), is_whole)
