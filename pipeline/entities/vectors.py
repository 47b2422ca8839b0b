"""Published Wikipedia2Vec vectors, streamed into a folder of vectors.

Importing published vectors, or training on a dump in a child process.
"""

import dataclasses
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked

from pipeline.entities.input_files import damaged_error, is_compressed, kind_of, knowledge_file, unpacked
from pipeline.runtime.child_process import run_child
from pipeline.runtime.progress import progress
from pipeline.settings.entities import WikipediaSettings
from warehouse.errors import JoganicError
from warehouse.stages.manifest import WorkSummary
from warehouse.trained.knowledge_base import step_files, vectors_folder
from warehouse.trained.vectors import ENTITY, Block, VectorsSummary, read_summary, write_vectors

log = logging.getLogger(__name__)
MAX_LINE_BYTES = 2**16
_BLOCK_ROWS = 2048


def import_vectors(path: Path, stage_folder: Path) -> VectorsSummary:
    if kind_of(path) == "model":
        summary = _import_model(path, stage_folder)
    else:
        summary = write_vectors(vectors_folder(stage_folder), _text_blocks(path))
    if summary.repeated:
        log.warning("%s repeats %d of its keys. The first vector of each is used.", path, summary.repeated)
    if not summary.entities:
        log.warning("%s has words only, and no %s rows, so no mention will be found in it.", path, ENTITY)
    return summary


def _text_blocks(path: Path) -> Iterator[Block]:
    """The `word2vec` format (a header line), `glove` (none) or `default` (a tab after the key, which keeps spaces)."""
    with unpacked(path) as (stream, raw), progress("Importing vectors", path.stat().st_size >> 20, "MB") as advance:
        lines = _lines(stream, path)
        first = next(lines)
        promised = None
        if header := re.fullmatch(rb"(\d+) (\d+)", first[1]):
            promised, width = int(header[1]), int(header[2])
        else:
            width, lines = len(_split(first[1])[1].split()), chain([first], lines)
        rows = megabytes = 0
        for block in chunked(lines, _BLOCK_ROWS):
            yield _parse(block, width, path)
            rows += len(block)
            advance((raw.tell() >> 20) - megabytes)
            megabytes = raw.tell() >> 20
    if not rows or promised not in (None, rows):
        raise damaged_error(path, f"its first line promises {promised:,} vectors, and it has {rows:,}")


def _lines(stream: Any, path: Path) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
        if not line.endswith(b"\n"):
            problem = f"is over {MAX_LINE_BYTES:,} bytes long" if len(line) == MAX_LINE_BYTES else "has no line end"
            raise damaged_error(path, f"line {number:,} {problem}")
        if content := line.rstrip():
            yield number, content.removeprefix(b"\xef\xbb\xbf") if number == 1 else content


def _split(line: bytes) -> tuple[bytes, bytes]:
    key, tab, values = line.partition(b"\t")
    if not tab:
        key, _, values = line.partition(b" ")
        if key.startswith(ENTITY.encode()):
            key = key.replace(b"_", b" ")
    return key, values


def _parse(lines: list[tuple[int, bytes]], width: int, path: Path) -> Block:
    keys, values = zip(*(_split(line) for _, line in lines), strict=True)
    with suppress(ValueError):
        if all(values):
            vectors = np.loadtxt(values, np.float32, comments=None, ndmin=2)
            if vectors.shape == (len(lines), width) and np.isfinite(vectors).all():
                return [key.decode() for key in keys], vectors
    if len(lines) > 1:  # find the line at fault
        for line in lines:
            _parse([line], width, path)
    raise JoganicError(
        f"Line {lines[0][0]:,} of {path} is not a UTF-8 key and {width} finite numbers. "
        "Fix it, or download the file again. Of word2vec's formats, only the text one is read."
    )


def _import_model(path: Path, stage_folder: Path) -> VectorsSummary:
    scratch = step_files(stage_folder)
    try:
        if is_compressed(path):  # only an unpacked model can be memory-mapped
            log.info("Unpacking %s", path)
            scratch.folder.mkdir(parents=True, exist_ok=True)
            with unpacked(path) as (stream, _), scratch.model.open("wb") as file:
                shutil.copyfileobj(stream, file, 2**20)
        model = _load_model(scratch.model if is_compressed(path) else path, path)
        return export_model(model, vectors_folder(stage_folder))
    finally:
        shutil.rmtree(scratch.folder, ignore_errors=True)


def _load_model(plain: Path, given: Path) -> Any:
    from wikipedia2vec import Wikipedia2Vec

    try:
        return Wikipedia2Vec.load(str(plain), numpy_mmap_mode="r")
    except Exception as error:  # unpickling can raise anything
        problem = f"is cut off, or is not a Wikipedia2Vec model ({error!r})"
        raise JoganicError(f"{given} {problem}. Download it again.") from None


def export_model(model: Any, folder: Path, anchors: Iterable[tuple[str, int]] = ()) -> VectorsSummary:
    """Store a memory-mapped Wikipedia2Vec model's vectors and redirects. Rows keep their numbers."""
    dictionary, matrix = model.dictionary, model.syn0
    words = (dictionary.get_word_by_index(row).text for row in range(dictionary.entity_offset))
    titles = (dictionary.get_entity_by_index(row).title for row in range(dictionary.entity_offset, len(dictionary)))
    keys = chain(words, (ENTITY + title for title in titles))

    def blocks() -> Iterator[Block]:
        # Read from the file, since pages read through the memory map would stay in memory.
        with Path(matrix.filename).open("rb") as file, progress("Storing vectors", len(dictionary), "rows") as advance:
            file.seek(matrix.offset)
            for names in chunked(keys, _BLOCK_ROWS):
                yield names, np.fromfile(file, matrix.dtype, len(names) * matrix.shape[1]).reshape(len(names), -1)
                advance(len(names))

    redirects = ((title, dictionary.entity_offset + row) for title, (row,) in dictionary._redirect_dict.iteritems())
    return write_vectors(folder, blocks(), redirects, anchors)


def train_wikipedia2vec(settings: WikipediaSettings, folder: Path) -> WorkSummary:
    path = knowledge_file(settings)
    if settings.entity_vectors:
        import_vectors(path, folder)
    else:
        arguments = path, folder, settings.entity_width, settings.wikipedia_iterations, settings.wikipedia_articles
        run_child(f"{__package__}.dump_training", "Wikipedia2Vec's training", *arguments)
    summary = read_summary(vectors_folder(folder))
    return WorkSummary(
        digests={"vectors": summary.digest},
        computed=summary.words + summary.entities,
        rejected=summary.repeated,
        figures={"file": path.name, **dataclasses.asdict(summary)},
    )
