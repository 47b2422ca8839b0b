"""Removing duplicate ids and applying `--limit`, in a scratch database so that memory use stays constant."""

import dataclasses
import heapq
from collections.abc import Iterator

from pipeline.ingest.normalise import Usable
from pipeline.ingest.source import Unusable
from pipeline.reading.addresses import photo_key
from pipeline.reading.clean import storable
from warehouse.hashing import digest
from warehouse.scratch import scratch_database
from warehouse.tables.records import Article, Notice, Record, Reject

STAGE = "Ingest"
_FIELDS = [field.name for field in dataclasses.fields(Record)]
_COLUMNS = ", ".join(_FIELDS)
_LAST_RANK = "g"  # after every hexadecimal digest


class PendingRecords:
    """Holds a source's records until all are read: call `add` and `reject`, then `deduplicate`, then read the results.

    With a `limit`, it keeps the articles whose ids hash lowest, so a larger limit includes what a smaller one chose.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lowest: list[int] = []  # a heap of the kept ranks, negated so that the highest is on top
        self._ranks: set[str] = set()
        self._cutoff = _LAST_RANK
        self._database = scratch_database()
        self._database.executescript(f"""
            CREATE TABLE records (rank, content, in_body, photo, {_COLUMNS});
            CREATE TABLE articles (article_key PRIMARY KEY, text);
            CREATE TABLE notices (record, kind, detail);
            CREATE TABLE rejects (rank, sample_id, location, reason, detail);
        """)

    def close(self) -> None:
        self._database.close()

    def add(self, usable: Usable) -> bool:
        """False if the limit leaves it out."""
        record, text, notices, _, in_body = usable
        rank = limit_rank(record.article_id)
        if not self._admit(rank):
            return False
        values = [getattr(record, name) for name in _FIELDS]
        insert = f"INSERT INTO records VALUES (?, ?, ?, ?{', ?' * len(values)})"
        photo = record.image and photo_key(record.image)
        content = digest(values[:-1], notices) + (record.extra or "")  # `extra` only breaks ties
        row = self._database.execute(insert, (rank, content, in_body, photo, *values)).lastrowid
        self._database.execute("INSERT OR IGNORE INTO articles VALUES (?, ?)", (record.article_key, text))
        for kind, detail in notices:
            self._database.execute("INSERT INTO notices VALUES (?, ?, ?)", (row, kind, storable(detail)))
        return True

    def reject(self, bad: Unusable) -> None:
        rank = limit_rank(bad.article_id) if bad.article_id else ""
        texts = [text and storable(text[:500]) for text in (bad.id, bad.location_in_source, bad.reason, bad.detail)]
        self._database.execute("INSERT INTO rejects VALUES (?, ?, ?, ?, ?)", (rank, *texts))

    def _admit(self, rank: str) -> bool:
        if self._limit and rank <= self._cutoff and rank not in self._ranks:
            self._ranks.add(rank)
            heapq.heappush(self._lowest, -int(rank, 16))
            if len(self._lowest) > self._limit:
                self._ranks.remove(f"{-heapq.heappop(self._lowest):032x}")
            if len(self._lowest) == self._limit:
                self._cutoff = f"{-self._lowest[0]:032x}"
        return rank <= self._cutoff

    def deduplicate(self) -> int:
        """Apply the limit, and keep one record of each id. It is chosen by content, so row order does not matter.

        Each of an article's rows finds the photos in its body anew. Return how many such repeats there were.
        """
        for table in ("records", "rejects"):
            self._database.execute(f"DELETE FROM {table} WHERE rank > ?", (self._cutoff,))
        self._database.execute("CREATE INDEX by_article ON records (article_key)")
        repeats = self._database.execute("""
            DELETE FROM records AS found WHERE in_body AND EXISTS (
                SELECT 1 FROM records AS other WHERE other.article_key = found.article_key AND CASE WHEN other.in_body
                    THEN other.photo = found.photo AND (other.content, other.rowid) < (found.content, found.rowid)
                    ELSE other.photo = found.photo OR other.caption = found.caption END
            )
        """).rowcount
        self._database.executescript("""
            CREATE TABLE repeats AS SELECT record FROM (
                SELECT rowid AS record, row_number() OVER (PARTITION BY sample_id ORDER BY content) AS copy FROM records
            ) WHERE copy > 1;
            INSERT INTO rejects SELECT rank, sample_id, '', 'duplicate id', coalesce(image, caption)
                FROM records WHERE rowid IN repeats;
            DELETE FROM records WHERE rowid IN repeats;
        """)
        return repeats

    def is_text_only(self) -> bool:
        return bool(self._database.execute("SELECT min(coalesce(image, caption) IS NULL) FROM records").fetchone()[0])

    def records(self) -> Iterator[Record]:
        for row in self._database.execute(f"SELECT {_COLUMNS} FROM records ORDER BY article_id, sample_id"):
            yield Record(**dict(zip(_FIELDS, row, strict=True)))

    def articles(self) -> Iterator[Article]:
        query = "SELECT * FROM articles WHERE article_key IN (SELECT article_key FROM records) ORDER BY article_key"
        return (Article(article_key=key, text=text) for key, text in self._database.execute(query))

    def rejects(self) -> Iterator[tuple[str | None, Reject]]:
        """Each reject, with the id that the source gave it, if any."""
        query = "SELECT sample_id, location, reason, detail FROM rejects"
        for sample_id, location, reason, detail in self._database.execute(query):
            yield sample_id, Reject(sample_id=sample_id or location, stage=STAGE, reason=reason, detail=detail)

    def notices(self) -> Iterator[Notice]:
        query = "SELECT sample_id, kind, detail FROM notices JOIN records ON records.rowid = record"
        for sample_id, kind, detail in self._database.execute(query):
            yield Notice(sample_id=sample_id, stage=STAGE, kind=kind, detail=detail)
        yield from self._in_several_splits("article in several splits", "article_id", "article_key")
        yield from self._in_several_splits("photo in several splits", "image")

    def _in_several_splits(self, kind: str, *columns: str) -> Iterator[Notice]:
        shared = " UNION ALL ".join(
            f"""SELECT sample_id, splits FROM records JOIN (
                SELECT {column}, group_concat(DISTINCT split) AS splits FROM records
                GROUP BY {column} HAVING count(DISTINCT split) > 1
            ) USING ({column})"""
            for column in columns
        )
        query = f"SELECT sample_id, group_concat(splits) FROM ({shared}) GROUP BY 1"
        for sample_id, splits in self._database.execute(query):
            yield Notice(sample_id=sample_id, stage=STAGE, kind=kind, detail=", ".join(sorted(set(splits.split(",")))))


def limit_rank(article_id: str) -> str:
    return digest("limit", article_id)
