"""How a source will be read, without a request or a file written."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pipeline.ingest.deduplicate import PendingRecords
from pipeline.ingest.formats import nyt_api, recognise
from pipeline.ingest.source import ImportRequest, Source, Unusable
from pipeline.ingest.stage import TEXT_ONLY, results_of
from pipeline.settings import Settings
from pipeline.text_tables import counted
from warehouse.errors import JoganicError

_SHOWN, _WIDTH = 3, 110


@dataclass
class Preview:
    source: Source
    rows: list[dict[str, Any]]  # the records, then the rejects
    is_whole: bool

    @property
    def records(self) -> list[dict[str, Any]]:
        return [row for row in self.rows if "reason" not in row]

    @property
    def warning(self) -> str | None:
        return TEXT_ONLY if self.records and not any(row["image"] or row["caption"] for row in self.records) else None

    def lines(self) -> Iterator[str]:
        records, rejects = self.records, [row for row in self.rows if "reason" in row]
        yield f"Format: {self.source.format}, in {len(self.source.files):,} file(s)"
        if self.source.columns and (taken := self.source.columns.taken):
            yield "Columns: " + ", ".join(f"{field}={name}" for field, name in sorted(taken.items()))
        for row in (*records[:_SHOWN], *rejects[:_SHOWN]):
            yield ""
            for name in (
                "sample_id",
                "headline",
                "article",
                "image",
                "position",
                "caption",
                "credit",
                "reason",
                "detail",
            ):
                if row.get(name) is not None:
                    text = "".join(filter(str.isprintable, " ".join(str(row[name]).split())))
                    yield f"  {name:<10} {text[:_WIDTH]}{'…' * (len(text) > _WIDTH)}"
        photos, captions, positions = (
            sum(row[name] is not None for row in records) for name in ("image", "caption", "position")
        )
        yield f"\n{len(records):,} records: {photos:,} photos, {captions:,} captions, {positions:,} positions"
        yield f"{len(rejects):,} rejects: {counted(Counter(row['reason'] for row in rejects))}"
        yield f"Notices: {counted(Counter(kind for row in records for kind in row['notices']))}"
        if not self.is_whole:
            yield "Only the source's start was read. `--records 0` reads it all."


def preview(path: Path, settings: Settings, count: int) -> Preview:
    """Of the first `count` records, or of all if it is 0."""
    if settings.source.source == nyt_api.NAME:
        raise JoganicError("A preview makes no request. Give it saved replies, or run Ingest for one day.")
    reading = replace(settings.source, fetch_pages="auto")
    with TemporaryDirectory() as scratch, closing(PendingRecords(0)) as pending:
        source = recognise(
            ImportRequest(path=path, settings=reading, download=settings.download, fetched=Path(scratch))
        )
        with closing(results_of(source, reading)) as results:
            order: dict[str, int] = {}
            for result in islice(results, count or None):
                if isinstance(result, Unusable):
                    pending.reject(result)
                else:
                    pending.add(result)
                    order.setdefault(result.record.sample_id, len(order))
            is_whole = next(results, None) is None
        pending.deduplicate()
        texts, notices = {each.article_key: each.text for each in pending.articles()}, dict[str, list[str]]()
        for notice in pending.notices():
            notices.setdefault(notice.sample_id, []).append(notice.kind)
        rows = []
        for record in sorted(pending.records(), key=lambda record: order[record.sample_id]):
            body = texts[record.article_key].partition("\n")[2] if record.headline else texts[record.article_key]
            rows.append(asdict(record) | {"article": body, "notices": notices.get(record.sample_id, [])})
        return Preview(source, rows + [asdict(reject) for _, reject in pending.rejects()], is_whole)
