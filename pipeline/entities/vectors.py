"""Making the folder of vectors: by importing published ones, or by training on a dump in a child process."""

import codecs
import dataclasses
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from more_itertools import chunked

from pipeline.entities.input_files import damaged_error, kind_of, knowledge_file
from pipeline.reading.files import unpacking
from pipeline.runtime.child_process import run_child
from pipeline.runtime.progress import progress
from pipeline.settings.features import WikipediaSettings
from warehouse.errors import JoganicError
from warehouse.stages.manifest import WorkSummary
from warehouse.trained.knowledge_base import step_files, vectors_folder
from warehouse.trained.vectors import ENTITY, Block, VectorsSummary, read_summary, write_vectors

log = logging.getLogger(__name__)
MAX_LINE_BYTES = 2**16
_BLOCK_ROWS = 2048
_MEGABYTE = 2**20


class _Line(NamedTuple):
    number: int
    content: bytes


def train_wikipedia2vec(settings: WikipediaSettings, folder: Path) -> WorkSummary:
    """Write the vectors that the settings ask for into the stage's `folder`."""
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
    """Yield the keys and vectors of a text file, a block of lines at a time.

    The format `word2vec` starts with a line that gives the number of rows and their width. `glove` has no such line.
    Nor has `default`, in which a tab follows the key, so that a key may hold spaces.
    """
    megabytes = path.stat().st_size // _MEGABYTE
    with path.open("rb") as raw, unpacking(raw) as stream, progress("Importing vectors", megabytes, "MB") as advance:
        lines = _lines(stream, path)
        first = next(lines)
        promised_rows = None
        if header := re.fullmatch(rb"(\d+) (\d+)", first.content):  # "4530030 300"
            promised_rows, width = int(header[1]), int(header[2])
        else:
            _, numbers = _key_and_numbers(first.content)
            width = len(numbers.split())
            lines = chain([first], lines)
        rows = megabytes_read = 0
        for block in chunked(lines, _BLOCK_ROWS):
            yield _parse(block, width, path)
            rows += len(block)
            advance(raw.tell() // _MEGABYTE - megabytes_read)
            megabytes_read = raw.tell() // _MEGABYTE
    if not rows or promised_rows not in (None, rows):
        raise damaged_error(path, f"its first line promises {promised_rows:,} vectors, and it has {rows:,}")


def _lines(stream: IO[bytes], path: Path) -> Iterator[_Line]:
    """Yield the lines that are not blank."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_BYTES), b""), 1):
        if not line.endswith(b"\n"):
            problem = f"is over {MAX_LINE_BYTES:,} bytes long" if len(line) == MAX_LINE_BYTES else "has no line end"
            raise damaged_error(path, f"line {number:,} {problem}")
        if number == 1:
            line = line.removeprefix(codecs.BOM_UTF8)
        if content := line.rstrip():
            yield _Line(number, content)


def _key_and_numbers(line: bytes) -> tuple[bytes, bytes]:
    """Split a line such as "ENTITY/New_York 0.25 -0.5". Without a tab, a title's underscores stand for spaces."""
    key, tab, numbers = line.partition(b"\t")
    if not tab:
        key, _, numbers = line.partition(b" ")
        if key.startswith(ENTITY.encode()):
            key = key.replace(b"_", b" ")
    return key, numbers


def _parse(lines: list[_Line], width: int, path: Path) -> Block:
    keys, numbers = zip(*(_key_and_numbers(line.content) for line in lines), strict=True)
    with suppress(ValueError):
        if all(numbers):
            vectors = np.loadtxt(numbers, np.float32, comments=None, ndmin=2)
            if vectors.shape == (len(lines), width) and np.isfinite(vectors).all():
                return [key.decode() for key in keys], vectors
    if len(lines) > 1:  # Parsing each line alone finds the one at fault.
        for line in lines:
            _parse([line], width, path)
    raise JoganicError(
        f"Line {lines[0].number:,} of {path} is not a UTF-8 key and {width} finite numbers. "
        "Fix it, or download the file again. Of word2vec's formats, only the text one is read."
    )


def _import_model(path: Path, stage_folder: Path) -> VectorsSummary:
    scratch = step_files(stage_folder)
    try:
        model_file = path
        with path.open("rb") as raw, unpacking(raw) as stream:
            if stream is not raw:  # Only an unpacked model can be memory-mapped.
                log.info("Unpacking %s", path)
                model_file = scratch.model
                scratch.folder.mkdir(parents=True, exist_ok=True)
                with model_file.open("wb") as unpacked:
                    shutil.copyfileobj(stream, unpacked, _MEGABYTE)
        return export_model(_load_model(model_file, path), vectors_folder(stage_folder))
    finally:
        shutil.rmtree(scratch.folder, ignore_errors=True)


def _load_model(model_file: Path, given: Path) -> Any:
    from wikipedia2vec import Wikipedia2Vec

    try:
        return Wikipedia2Vec.load(str(model_file), numpy_mmap_mode="r")
    except Exception as error:  # Unpickling can raise anything.
        problem = f"is cut off, or is not a Wikipedia2Vec model ({error!r})"
        raise JoganicError(f"{given} {problem}. Download it again.") from None


def export_model(model: Any, folder: Path, anchors: Iterable[tuple[str, int]] = ()) -> VectorsSummary:
    """Store a memory-mapped Wikipedia2Vec model's vectors and redirects. Rows keep their numbers.

    Each of the `anchors` is the text of a link, with the row of the entity that it usually leads to.
    """
    dictionary = model.dictionary
    matrix = model.syn0
    words = (dictionary.get_word_by_index(row).text for row in range(dictionary.entity_offset))
    titles = (dictionary.get_entity_by_index(row).title for row in range(dictionary.entity_offset, len(dictionary)))
    keys = chain(words, (ENTITY + title for title in titles))

    def blocks() -> Iterator[Block]:
        # The rows are read from the file, since pages read through the memory map would stay in memory.
        with Path(matrix.filename).open("rb") as file, progress("Storing vectors", len(dictionary), "rows") as advance:
            file.seek(matrix.offset)
            for names in chunked(keys, _BLOCK_ROWS):
                yield names, np.fromfile(file, matrix.dtype, len(names) * matrix.shape[1]).reshape(len(names), -1)
                advance(len(names))

    redirects = ((title, dictionary.entity_offset + row) for title, (row,) in dictionary._redirect_dict.iteritems())
    return write_vectors(folder, blocks(), redirects, anchors)
