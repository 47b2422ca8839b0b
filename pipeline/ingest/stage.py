"""Writes the records, articles, rejects and notices of a source, which the later stages read."""

import logging
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path

from pipeline.ingest.added import AddedCaptions
from pipeline.ingest.deduplicate import PendingRecords
from pipeline.ingest.normalise import Usable, records_of
from pipeline.ingest.source import Source, Unusable
from pipeline.reading.json_files import CUT_OFF, TOO_LARGE
from pipeline.runtime.progress import progress
from pipeline.settings.source import SourceSettings
from pipeline.text_tables import counted
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.layout import embedded_path
from warehouse.stages.manifest import Ingested, WorkSummary
from warehouse.tables.records import ARTICLES, NOTICES, RECORDS, REJECTS

log = logging.getLogger(__name__)
MAX_REJECTS = 500_000  # in a row
MAX_TOO_LARGE = 50  # in a row
TEXT_ONLY = (
    "No record has a photo or a caption. If the source has them, name their columns with "
    "--columns image=NAME,caption=NAME; `joganic preview` shows how it is read."
)


def results_of(source: Source, settings: SourceSettings) -> Generator[Usable | Unusable]:
    """Yield the records and rejects of a source and of its added captions. Of a forgotten article, no word is kept."""
    for result in AddedCaptions(source, settings).joined_to(_normalised(source, settings)):
        article_id = result.record.article_id if isinstance(result, Usable) else result.article_id
        if source.forgotten and digest(article_id) in source.forgotten:
            yield Unusable(f"forgotten article {digest(article_id)[:12]}", "forgotten")
        else:
            yield result


def _normalised(source: Source, settings: SourceSettings) -> Iterator[Usable | Unusable]:
    for entry in source.read():
        if isinstance(entry, Unusable):
            yield entry
        else:
            yield from records_of(entry, settings, source.root, source.prepared)


def _checked(results: Iterable[Usable | Unusable], source: Source, allow_cut: bool) -> Iterator[Usable | Unusable]:
    """Pass the results on, but stop where the fault is the file's and not one record's."""
    rejects_in_a_row = Counter[str]()
    for result in results:
        if isinstance(result, Usable):
            rejects_in_a_row.clear()
        elif result.reason == CUT_OFF and not allow_cut:
            raise JoganicError(
                f"{_name(source)} is cut off at {result.location_in_source}, perhaps because it is still being "
                "written. Export it again. To go on without that record, pass --allow-shrink true."
            )
        else:
            rejects_in_a_row[result.reason] += 1
            if rejects_in_a_row.total() > MAX_REJECTS or rejects_in_a_row[TOO_LARGE] > MAX_TOO_LARGE:
                raise JoganicError(
                    f"{_name(source)} has too many unusable records in a row, up to {result.location_in_source}: "
                    f'"{result.reason}". docs/sources.md gives the limits. Export it again.'
                )
        yield result


def ingest(source: Source, settings: SourceSettings, folder: Path, allow_cut: bool = False) -> WorkSummary[Ingested]:
    """Write the four tables into `folder`."""
    log.info("Reading %s as %s", _name(source), source.format)
    added_count = len(AddedCaptions(source, settings))
    if added_count:
        log.info("Reading %s added captions in %s", f"{added_count:,}", source.added)
    with closing(PendingRecords(settings.limit)) as pending:
        read_count = 0
        with progress("Reading", None, "records") as advance:
            for result in _checked(results_of(source, settings), source, allow_cut):
                if isinstance(result, Unusable):
                    pending.reject(result)
                elif pending.add(result) and result.embedded:
                    _store_photo(result.embedded, embedded_path(source.fetched, result.record.image or ""))
                read_count += 1
                advance(1)
        read_count -= pending.deduplicate()
        if pending.is_text_only():
            log.warning(TEXT_ONLY)
        digests = {
            "records": RECORDS.write(folder, pending.records()),
            "articles": ARTICLES.write(folder, pending.articles()),
        }
        digests["rejects"], reasons, kinds = _write_problems(pending, folder)
    kept = RECORDS.count(folder)
    rejected = reasons.total()
    if not kept:
        raise JoganicError(_nothing_usable(source, reasons, folder))
    if reasons:
        log.warning("Rejected: %s. See the table `rejects`.", counted(reasons))
    if kinds:
        log.warning("Noticed: %s. See the table `notices`.", counted(kinds))
    details = Ingested(root=str(source.root), benchmark=source.benchmark)
    figures = {
        "format": source.format,
        "records_in": kept + rejected if settings.limit else read_count,
        "added": added_count,
        "beyond_limit": read_count - kept - rejected,
    }
    return WorkSummary(digests=digests, computed=kept, rejected=rejected, details=details, figures=figures)


def _store_photo(photo: bytes, path: Path | None) -> None:
    if path and not (path.is_file() and path.stat().st_size == len(photo)):
        with replacing(path) as temporary:
            temporary.write_bytes(photo)


def _write_problems(pending: PendingRecords, folder: Path) -> tuple[str, Counter[str], Counter[str]]:
    """Write the rejects and the notices. Return their digest, and the counts of reasons and of kinds."""
    problems = SetDigest()
    reasons = Counter[str]()
    kinds = Counter[str]()
    with REJECTS.writer(folder) as rejects, NOTICES.writer(folder) as notices:
        for given_id, reject in pending.rejects():
            rejects.add(reject)
            reasons[reject.reason] += 1
            problems.add(given_id, reject.reason, reject.detail)  # not its location, which a shuffle changes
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
