"""Removes duplicate ids and applies `--limit`, in a scratch database so that memory use stays constant."""

import dataclasses
from bisect import bisect_left
from collections.abc import Iterator

from pipeline.ingest.normalise import Usable
from pipeline.ingest.source import Unusable
from pipeline.reading.clean import storable
from pipeline.reading.dom import without_size
from warehouse.hashing import digest
from warehouse.scratch import scratch_database
from warehouse.tables.records import Article, Notice, Record, Reject

STAGE = "Ingest"
_FIELDS = [field.name for field in dataclasses.fields(Record)]
_COLUMNS = ", ".join(_FIELDS)
_LAST_RANK = "g"  # after every hexadecimal digest


class PendingRecords:
    """Holds a source's records until all are read: call `add` and `reject`, then `deduplicate`, then read the results.

    An article's rank is a hash of its id. A `limit` other than 0 keeps that many articles, those of the lowest ranks,
    so a larger limit includes what a smaller one chose.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept_ranks: list[str] = []  # in order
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
        """Hold a record. Return False if the limit leaves it out."""
        record = usable.record
        rank = limit_rank(record.article_id)
        if not self._is_within_limit(rank):
            return False
        values = [getattr(record, name) for name in _FIELDS]
        content = digest(values[:-1], usable.notices) + (record.extra or "")  # `extra` is last, and only breaks ties
        photo = record.image and without_size(record.image)
        insert = f"INSERT INTO records VALUES (?, ?, ?, ?{', ?' * len(values)})"
        row = self._database.execute(insert, (rank, content, usable.in_body, photo, *values)).lastrowid
        self._database.execute("INSERT OR IGNORE INTO articles VALUES (?, ?)", (record.article_key, usable.text))
        for kind, detail in usable.notices:
            self._database.execute("INSERT INTO notices VALUES (?, ?, ?)", (row, kind, storable(detail)))
        return True

    def reject(self, bad: Unusable) -> None:
        rank = limit_rank(bad.article_id) if bad.article_id else ""  # The lowest rank is within any limit.
        texts = [text and storable(text[:500]) for text in (bad.id, bad.location_in_source, bad.reason, bad.detail)]
        self._database.execute("INSERT INTO rejects VALUES (?, ?, ?, ?, ?)", (rank, *texts))

    def _is_within_limit(self, rank: str) -> bool:
        """Add a rank to the lowest ones so far, if it belongs there, and return whether it is within the limit."""
        index = bisect_left(self._kept_ranks, rank)
        if index < self._limit and self._kept_ranks[index : index + 1] != [rank]:
            self._kept_ranks.insert(index, rank)
            del self._kept_ranks[self._limit :]
            if len(self._kept_ranks) == self._limit:
                self._cutoff = self._kept_ranks[-1]
        return rank <= self._cutoff

    def deduplicate(self) -> int:
        """Apply the limit, and keep one record of each id. It is chosen by content, so row order does not matter.

        Each of an article's rows finds the photos in its body anew. Such a photo is a repeat if it was found before, or
        if one of the article's rows has that photo or its caption. Repeats are dropped, and their number is returned.
        """
        for table in ("records", "rejects"):
            self._database.execute(f"DELETE FROM {table} WHERE rank > ?", (self._cutoff,))
        self._database.execute("CREATE INDEX by_article ON records (article_key)")
        repeats = self._database.execute("""
            DELETE FROM records AS this WHERE in_body AND EXISTS (
                SELECT 1 FROM records AS other WHERE other.article_key = this.article_key AND CASE WHEN other.in_body
                    THEN other.photo = this.photo AND (other.content, other.rowid) < (this.content, this.rowid)
                    ELSE other.photo = this.photo OR other.caption = this.caption END
            )
        """).rowcount
        self._database.executescript("""
            CREATE TABLE duplicates AS SELECT record FROM (
                SELECT rowid AS record, row_number() OVER (PARTITION BY sample_id ORDER BY content) AS copy FROM records
            ) WHERE copy > 1;
            INSERT INTO rejects SELECT rank, sample_id, '', 'duplicate id', coalesce(image, caption)
                FROM records WHERE rowid IN duplicates;
            DELETE FROM records WHERE rowid IN duplicates;
        """)
        return repeats

    def is_text_only(self) -> bool:
        """Return whether there are records, and none has a photo or a caption."""
        return bool(self._database.execute("SELECT min(coalesce(image, caption) IS NULL) FROM records").fetchone()[0])

    def records(self) -> Iterator[Record]:
        for row in self._database.execute(f"SELECT {_COLUMNS} FROM records ORDER BY article_id, sample_id"):
            yield Record(**dict(zip(_FIELDS, row, strict=True)))

    def articles(self) -> Iterator[Article]:
        query = "SELECT * FROM articles WHERE article_key IN (SELECT article_key FROM records) ORDER BY article_key"
        return (Article(article_key=key, text=text) for key, text in self._database.execute(query))

    def rejects(self) -> Iterator[tuple[str | None, Reject]]:
        """Yield each reject, with the id that the source gave it, if any."""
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
        """Yield a notice for each record that shares one of these columns' values with a record of another split."""
        queries = [
            f"""SELECT sample_id, splits FROM records JOIN (
                SELECT {column}, group_concat(DISTINCT split) AS splits FROM records
                GROUP BY {column} HAVING count(DISTINCT split) > 1
            ) USING ({column})"""
            for column in columns
        ]
        query = f"SELECT sample_id, group_concat(splits) FROM ({' UNION ALL '.join(queries)}) GROUP BY 1"
        for sample_id, splits in self._database.execute(query):
            yield Notice(sample_id=sample_id, stage=STAGE, kind=kind, detail=", ".join(sorted(set(splits.split(",")))))


def limit_rank(article_id: str) -> str:
    return digest("limit", article_id)
