"""From any source's entries to the records, articles, rejects and notices that the later stages read."""

import logging
from collections import Counter
from contextlib import closing
from pathlib import Path

from pipeline.progress import progress
from pipeline.sources.base import Entry, Source, Unusable
from pipeline.sources.files import decode_text
from pipeline.sources.staging import Staging
from warehouse.errors import JoganicError
from warehouse.hashing import SetDigest, digest
from warehouse.records import ARTICLES, NOTICES, RECORDS, REJECTS, SPLITS, Record
from warehouse.stages import Outcome

__all__ = ["article_text", "decode_text", "ingest"]
log = logging.getLogger(__name__)


def one_line(text: str | None) -> str | None:
    return " ".join((text or "").split()) or None


def article_text(headline: str | None, body: str) -> str:
    """The headline, if any, then the body: one non-empty paragraph a line."""
    return "\n".join(filter(None, map(one_line, [headline, *body.splitlines()])))


def _split_of(name: str) -> str:
    return SPLITS[max(0, int(digest("split", name), 16) % 10 - 7)]


def _stage(entry: Entry, staging: Staging) -> None:
    if not one_line(entry.article):
        return staging.reject(entry.id, entry.article_id, entry.place, "no article", None)
    assert entry.article
    text = article_text(entry.headline, entry.article)
    key, caption, image = digest(text), one_line(entry.caption), (entry.image or "").strip().replace("\\", "/") or None
    before = entry.article.splitlines()[: entry.position]
    record = Record(
        sample_id=entry.id or digest(key, image or caption)[:16],
        article_id=entry.article_id or digest(entry.url or text)[:16],
        article_key=key,
        split=entry.split or _split_of(entry.article_id or entry.url or text),
        date=entry.date,
        url=entry.url,
        headline=one_line(entry.headline),
        image=image,
        position=None if entry.position is None else sum(bool(line.strip()) for line in before),
        caption=caption,
        credit=one_line(entry.credit),
        given_who=one_line(entry.who),
        given_when=one_line(entry.when),
        given_where=one_line(entry.where),
    )
    return staging.add(record, text, list(entry.notices))


def ingest(source: Source, limit: int, folder: Path) -> Outcome:
    """Write the four tables into `folder`. A `limit` above 0 takes a stable subset of whole articles."""
    with closing(Staging(limit)) as staging:
        read = 0
        with progress("Reading", None, "records") as advance:
            for entry in source.read():
                if isinstance(entry, Unusable):
                    staging.reject(entry.id, entry.article_id, entry.place, entry.reason, entry.detail)
                else:
                    _stage(entry, staging)
                read += 1
                advance(1)
        staging.settle()
        digests = {
            "records": RECORDS.write(folder, staging.records()),
            "articles": ARTICLES.write(folder, staging.articles()),
        }
        digests["rejects"], reasons, kinds = _write_problems(staging, folder)
    kept, rejected = RECORDS.count(folder), reasons.total()
    if not kept:
        raise JoganicError(_nothing_usable(source, reasons, folder))
    for verb, counts in (("Rejected", reasons), ("Noticed", kinds)):
        if counts:
            log.warning("%s: %s", verb, _listed(counts))
    details = {
        "format": source.format,
        "root": str(source.root),
        "records_in": kept + rejected if limit else read,
        "beyond_limit": read - kept - rejected,
    }
    return Outcome(digests=digests, computed=kept, rejected=rejected, details=details)


def _write_problems(staging: Staging, folder: Path) -> tuple[str, Counter[str], Counter[str]]:
    problems, reasons, kinds = SetDigest(), Counter[str](), Counter[str]()
    with REJECTS.writer(folder) as rejects, NOTICES.writer(folder) as notices:
        for own_id, reject in staging.rejects():
            rejects.add(reject)
            reasons[reject.reason] += 1
            problems.add(own_id, reject.reason, reject.detail)  # not its place, which a shuffle changes
        for notice in staging.notices():
            notices.add(notice)
            kinds[notice.kind] += 1
    return digest(problems.hex(), notices.digest), reasons, kinds


def _listed(counts: Counter[str]) -> str:
    return "; ".join(f"{name} ({count:,})" for name, count in counts.most_common())


def _nothing_usable(source: Source, reasons: Counter[str], folder: Path) -> str:
    where = source.files[0] if len(source.files) == 1 else source.root
    message = f"{where}, read as {source.format}, has no usable records"
    first = next(REJECTS.read(folder), None)
    if first is None:
        return f"{message}: it is empty. See docs/sources.md for what it should hold."
    example = ": ".join(filter(None, (first.sample_id, first.reason, first.detail)))
    return f"{message}: {_listed(reasons)}. The first is {example}. See docs/sources.md."
