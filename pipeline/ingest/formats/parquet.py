"""A Parquet file, or a folder of parts as dask and Spark write them."""

from itertools import chain
from pathlib import Path

from pipeline.ingest.parsers.columns import Columns
from pipeline.ingest.source import Entries, ImportRequest, Source, in_split
from pipeline.support.files.opening import open_seekable
from warehouse.errors import JoganicError


def recognise(request: ImportRequest) -> Source | None:
    columns = Columns(request.settings.columns)
    parts = [file.path for file in request.files if file.start(4) == b"PAR1" and not file.path.name.startswith("_")]
    if not parts:
        return None
    return Source(format="parquet", files=parts, root=request.folder, read=lambda: _read(parts, columns))


def _read(parts: list[Path], columns: Columns) -> Entries:
    import pyarrow as pa
    import pyarrow.parquet as pq

    for path in parts:
        name = path.name.partition(".")[0] if len(parts) > 1 else ""  # a lone `test.parquet` does not name a split
        with open_seekable(path) as file:
            try:
                table = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
                columns.check_header(table.schema_arrow.names, str(path))
                rows = (row for batch in table.iter_batches(256, use_threads=False) for row in batch.to_pylist())
                entries = (columns.entries(row, f"row {number} of {path.name}") for number, row in enumerate(rows, 1))
                yield from in_split(chain.from_iterable(entries), name)
            except OverflowError:
                raise JoganicError(f"{path} has a time past the year 9999. Check the unit of its timestamps.") from None
            except (pa.ArrowException, OSError) as error:
                raise JoganicError(f"{path} is cut off or damaged ({error}). Copy or write it again.") from None
    columns.report(str(parts[0]))
