"""Reads a Parquet file, or a folder of parts as dask and Spark write them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pipeline.ingest.columns import Columns
from pipeline.ingest.source import Entries, ImportRequest, Source, Unusable, in_split
from pipeline.reading.files import MAX_RECORD_BYTES, InputFile
from pipeline.reading.json_files import TOO_LARGE
from warehouse.errors import JoganicError

MAX_SWOLLEN_BYTES = 2**28


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    parts = request.matching(lambda file: file.start(4) == b"PAR1" and not file.path.name.startswith("_"))

    def read(part: InputFile) -> Entries:
        name = part.path.name.partition(".")[0] if len(parts) > 1 else ""  # a lone `test.parquet` names no split
        return in_split(_entries(part, columns), name)

    return columns.source(request, parts, read) if parts else None


def _entries(part: InputFile, columns: Columns) -> Entries:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with part.open_seekable() as content:
        try:
            table = pq.ParquetFile(content, buffer_size=2**20, pre_buffer=False)
            columns.check_header(table.schema_arrow.names, part.path)
            for number, row in enumerate(_rows(table, part.path), 1):
                location = f"row {number} of {part.path.name}"
                yield from [Unusable(location, TOO_LARGE)] if row is None else columns.entries(row, location)
        except OverflowError:
            raise JoganicError(f"{part.path} has a time past the year 9999. Check its timestamps' unit.") from None
        except (pa.ArrowException, OSError) as error:
            raise JoganicError(f"{part.path} is cut off or damaged ({error}). Copy or write it again.") from None


def _rows(table: Any, path: Path) -> Iterator[dict[str, Any] | None]:
    """Yield each row, or None for one that is too large.

    A column that unpacks to far more than text does may have rows that share a huge value. They are read one at a time.
    """
    swollen_bytes = 0
    for group in map(table.metadata.row_group, range(table.num_row_groups)):
        for chunk in map(group.column, range(group.num_columns)):
            if chunk.total_uncompressed_size > 100 * chunk.total_compressed_size:
                swollen_bytes = max(swollen_bytes, chunk.total_uncompressed_size)
    if swollen_bytes > MAX_SWOLLEN_BYTES:
        raise JoganicError(
            f"{path} has a column that unpacks a hundredfold, to over {MAX_SWOLLEN_BYTES >> 20} MiB. "
            "Shorten its values, or write the file with smaller row groups."
        )
    for batch in table.iter_batches(1 if swollen_bytes > 2**20 else 32, use_threads=False):
        for index in range(len(batch)):
            row = batch.slice(index, 1)
            yield None if row.nbytes > MAX_RECORD_BYTES else row.to_pylist()[0]
