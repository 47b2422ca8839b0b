"""From any source's entries to the records, articles, rejects and notices that the later stages read."""

import logging
from collections import Counter
from contextlib import closing
from pathlib import Path

from pipeline.ingest.deduplicate import PendingRecords
from pipeline.ingest.normalise import record_of
from pipeline.ingest.source import Source, Unusable
from pipeline.settings.source import SourceSettings
from pipeline.support.runtime.progress import progress
from pipeline.support.text_tables import counted
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.stages.details import Ingested
from warehouse.stages.manifest import WorkSummary
from warehouse.tables.records import ARTICLES, NOTICES, RECORDS, REJECTS

log = logging.getLogger(__name__)


def ingest(source: Source, settings: SourceSettings, folder: Path) -> WorkSummary[Ingested]:
    """Write the four tables into `folder`."""
    log.info("Reading %s as %s", _name(source), source.format)
    with closing(PendingRecords(settings.limit)) as pending:
        read = 0
        with progress("Reading", None, "records") as advance:
            for entry in source.read():
                result = entry if isinstance(entry, Unusable) else record_of(entry, settings, source.prepared)
                if isinstance(result, Unusable):
                    pending.reject(result)
                else:
                    pending.add(*result)
                read += 1
                advance(1)
        pending.deduplicate()
        digests = {
            "records": RECORDS.write(folder, pending.records()),
            "articles": ARTICLES.write(folder, pending.articles()),
        }
        digests["rejects"], reasons, kinds = _write_problems(pending, folder)
    kept, rejected = RECORDS.count(folder), reasons.total()
    if not kept:
        raise JoganicError(_nothing_usable(source, reasons, folder))
    for verb, counts, table in (("Rejected", reasons, REJECTS), ("Noticed", kinds, NOTICES)):
        if counts:
            log.warning("%s: %s. See the table `%s`.", verb, counted(counts), table.name)
    details = Ingested(root=str(source.root), benchmark=source.benchmark)
    figures = {
        "format": source.format,
        "records_in": kept + rejected if settings.limit else read,
        "beyond_limit": read - kept - rejected,
    }
    return WorkSummary(digests=digests, computed=kept, rejected=rejected, details=details, figures=figures)


def _write_problems(pending: PendingRecords, folder: Path) -> tuple[str, Counter[str], Counter[str]]:
    problems, reasons, kinds = SetDigest(), Counter[str](), Counter[str]()
    with REJECTS.writer(folder) as rejects, NOTICES.writer(folder) as notices:
        for own_id, reject in pending.rejects():
            rejects.add(reject)
            reasons[reject.reason] += 1
            problems.add(own_id, reject.reason, reject.detail)  # not its location, which a shuffle changes
        for notice in pending.notices():
            notices.add(notice)
            kinds[notice.kind] += 1
    return digest(problems.hex(), notices.digest), reasons, kinds


def _name(source: Source) -> str:
    others = f" and {len(source.files) - 1:,} more" if len(source.files) > 1 else ""
    return f"{source.files[0]}{others}" if source.files else "the API's replies"


def _nothing_usable(source: Source, reasons: Counter[str], folder: Path) -> str:
    message = f"{_name(source)}, read as {source.format}, has no usable records"
    first = next(REJECTS.read(folder), None)
    if first is None:
        return f"{message}: it is empty. See docs/sources.md for what it should hold."
    example = ": ".join(filter(None, (first.sample_id, first.reason, first.detail)))
    return f"{message}: {counted(reasons)}. The first is {example}. Paths are expected under {source.root}."
