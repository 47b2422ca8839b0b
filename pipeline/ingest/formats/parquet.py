"""A Parquet file, or a folder of parts as dask and Spark write them."""

from pathlib import Path
from typing import Any

from pipeline.ingest.source import TOO_LARGE, Entries, ImportRequest, Source, Unusable, in_split
from pipeline.reading.columns import Columns
from pipeline.reading.opening import MAX_RECORD_BYTES, open_seekable
from warehouse.errors import JoganicError

MAX_SWOLLEN_BYTES = 2**28
_BATCH_BYTES = 2**20


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    parts = [file.path for file in request.files if file.start(4) == b"PAR1" and not file.path.name.startswith("_")]
    if not parts:
        return None
    return Source(
        format="parquet", files=parts, root=request.folder, columns=columns, read=lambda: _read(parts, columns)
    )


def _batch_rows(table: Any, path: Path) -> int:
    """One row at a time where a column unpacks to far more than text does, since its rows may share a huge value."""
    groups = map(table.metadata.row_group, range(table.num_row_groups))
    chunks = (group.column(at) for group in groups for at in range(group.num_columns))
    swollen = [c.total_uncompressed_size for c in chunks if c.total_uncompressed_size > 100 * c.total_compressed_size]
    if max(swollen, default=0) > MAX_SWOLLEN_BYTES:
        raise JoganicError(
            f"{path} has a column that unpacks a hundredfold, to over {MAX_SWOLLEN_BYTES >> 20} MiB. "
            "Shorten its values, or write the file with smaller row groups."
        )
    return 1 if max(swollen, default=0) > _BATCH_BYTES else 32


def _entries(table: Any, path: Path, columns: Columns) -> Entries:
    number = 0
    for batch in table.iter_batches(_batch_rows(table, path), use_threads=False):
        pieces = [batch] if batch.nbytes <= MAX_RECORD_BYTES else [batch.slice(at, 1) for at in range(len(batch))]
        for piece in pieces:
            for row in [None] if piece.nbytes > MAX_RECORD_BYTES else piece.to_pylist():
                location = f"row {(number := number + 1)} of {path.name}"
                yield from [Unusable(location, TOO_LARGE)] if row is None else columns.entries(row, location)


def _read(parts: list[Path], columns: Columns) -> Entries:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for path in parts:
        name = path.name.partition(".")[0] if len(parts) > 1 else ""  # a lone `test.parquet` does not name a split
        with open_seekable(path) as file:
            try:
                table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
                columns.check_header(table.schema_arrow.names, str(path))
                yield from in_split(_entries(table, path, columns), name)
            except OverflowError:
                raise JoganicError(f"{path} has a time past the year 9999. Check the unit of its timestamps.") from None
            except (pa.ArrowException, OSError) as error:
                raise JoganicError(f"{path} is cut off or damaged ({error}). Copy or write it again.") from None
    columns.report(str(parts[0]))
