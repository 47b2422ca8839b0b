"""Training Wikipedia2Vec on a dump, step by step. This module is run as a child process, since the library forks."""

import logging
import multiprocessing
import random
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from multiprocessing.sharedctypes import RawArray
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import psutil
from wikipedia2vec import Wikipedia2Vec
from wikipedia2vec.dictionary import Dictionary
from wikipedia2vec.dump_db import DumpDB
from wikipedia2vec.link_graph import LinkGraph
from wikipedia2vec.mention_db import MentionDB
from wikipedia2vec.utils.tokenizer import get_tokenizer
from wikipedia2vec.utils.wiki_dump_reader import WikiDumpReader

from pipeline.entities.input_files import damaged_error
from pipeline.entities.linker import Paragraph, collect_texts, paragraphs_of
from pipeline.entities.vectors import export_model
from pipeline.runtime.child_process import serve
from pipeline.runtime.cores import cores
from pipeline.text_tables import readable_bytes
from warehouse.atomic import replacing
from warehouse.errors import JoganicError
from warehouse.trained.knowledge_base import Steps, linked_texts_file, step_files, vectors_folder, write_linked_texts
from warehouse.trained.vectors import Vectors, has_vectors

log = logging.getLogger(__name__)
SMALL_DUMP_PAGES = 10_000
BYTES_PER_NUMBER = 16  # At the peak there are two matrices in float32, each with a shared copy.
_SMALL_DUMP_BYTES = 2**26
_MAX_SAMPLING_TABLE = 10**8


class Hyperparameters(NamedTuple):
    min_word_count: int
    min_entity_count: int
    learning_rate: float
    subsampling: float


FULL_DUMP = Hyperparameters(5, 5, 0.025, 1e-4)  # These are Wikipedia2Vec's defaults.
# With the defaults, a small dump keeps few entities, and their vectors get so few updates that they stay alike.
SMALL_DUMP = Hyperparameters(3, 1, 0.2, 1e-3)


class _LimitedDumpReader(WikiDumpReader):
    """Stops after a number of articles, not counting redirects. With 0 it reads them all."""

    def __init__(self, dump: Path, articles: int) -> None:
        super().__init__(str(dump))
        self._articles = articles or None

    def __iter__(self) -> Iterator[Any]:
        articles_read = 0
        for page in super().__iter__():
            yield page
            if not page.is_redirect:
                articles_read += 1
            if articles_read == self._articles:
                return


class _SmallTableWikipedia2Vec(Wikipedia2Vec):
    @staticmethod
    def _build_unigram_neg_table(items: Iterable[Any], power: float) -> np.ndarray:
        """Return the table that negatives are drawn from, sized to the vocabulary and not to a fixed 10^8 cells."""
        rows, counts = np.array([(item.index, item.count) for item in items]).T
        weights = counts**power
        cells = weights * min(4, _MAX_SAMPLING_TABLE / weights.sum())  # A unit of weight gets up to 4 cells.
        return np.repeat(rows.astype(np.int32), cells.round().clip(min=1).astype(int))


def shared_array(kind: Any, values: Any) -> Any:
    """Stand in for the library's `RawArray`, which would first make a Python object of every number."""
    if not isinstance(values, np.ndarray):
        return RawArray(kind, values)
    shared = RawArray(kind, values.size)
    np.ctypeslib.as_array(shared)[:] = values
    return shared


def check_memory(rows: int, width: int, available: int) -> None:
    needed = rows * width * BYTES_PER_NUMBER
    if needed > available:
        raise JoganicError(
            f"Training {rows:,} vectors of width {width} needs {readable_bytes(needed)} of memory, and there is "
            f"{readable_bytes(available)}. Use a larger machine, a smaller --entity-width, or --entity-vectors."
        )


@dataclass
class Training:
    """Each step reads the earlier steps' files and writes its own atomically, so a stopped run can resume."""

    dump: Path
    folder: Path
    width: int
    iterations: int
    articles: int = 0

    def run(self) -> None:
        files = self.files
        # Each step has a name, whether it is done, and its function.
        steps: list[tuple[str, bool, Callable[[], None]]] = [
            ("dump database", files.database.exists(), self.build_database),
            ("dictionary", files.dictionary.exists(), self.build_dictionary),
            ("link graph", files.link_graph.exists(), self.build_link_graph),
            ("mention database", files.mentions.exists(), self.build_mentions),
            ("embeddings", files.model.exists(), self.train),
            ("export", has_vectors(vectors_folder(self.folder)), self.export),
            ("linked paragraphs", linked_texts_file(self.folder).exists(), self.collect_paragraphs),
        ]
        finished = max((number for number, (_, done, _) in enumerate(steps, 1) if done), default=0)
        if finished:
            log.info("Wikipedia2Vec: resuming after the %s", steps[finished - 1][0])
        for leftover in files.folder.glob(".*"):  # These are the temporary files of a step that was stopped.
            leftover.unlink()
        for number, (name, _, step) in enumerate(steps[finished:], finished + 1):
            started = time.monotonic()
            step()
            log.info("Wikipedia2Vec %d/%d: %s, in %.1f s", number, len(steps), name, time.monotonic() - started)
        shutil.rmtree(files.folder, ignore_errors=True)

    @cached_property
    def files(self) -> Steps:
        return step_files(self.folder)

    @cached_property
    def database(self) -> DumpDB:
        return DumpDB(str(self.files.database))  # It is opened only once, since LMDB refuses a second handle.

    @cached_property
    def dictionary(self) -> Dictionary:
        return Dictionary.load(str(self.files.dictionary))

    @cached_property
    def hyperparameters(self) -> Hyperparameters:
        return SMALL_DUMP if self.database.page_size() < SMALL_DUMP_PAGES else FULL_DUMP

    @cached_property
    def pool_options(self) -> dict[str, int]:
        if self.dump.stat().st_size < _SMALL_DUMP_BYTES:
            return {"pool_size": min(cores(), 8), "chunk_size": 2}
        return {"pool_size": cores(), "chunk_size": 100}

    @cached_property
    def options(self) -> dict[str, Any]:
        return {**self.pool_options, "progressbar": sys.stderr.isatty()}

    def build_database(self) -> None:
        with replacing(self.files.database) as temporary:
            try:
                DumpDB.build(_LimitedDumpReader(self.dump, self.articles), str(temporary), **self.pool_options)
            except (EOFError, OSError, ParseError, UnicodeDecodeError) as error:
                if getattr(error, "errno", None):  # A system error, such as a full disk, is not the file's fault.
                    raise
                raise damaged_error(self.dump, error) from None

    def build_dictionary(self) -> None:
        dictionary = Dictionary.build(
            self.database,
            get_tokenizer("regexp"),
            lowercase=True,
            min_word_count=self.hyperparameters.min_word_count,
            min_entity_count=self.hyperparameters.min_entity_count,
            min_paragraph_len=5,
            category=False,
            disambi=False,
            **self.options,
        )
        if not dictionary.word_size or not dictionary.entity_size:
            raise JoganicError(f"{self.dump} has too little text or no links. Give a `pages-articles` dump.")
        self._save(dictionary, self.files.dictionary)

    def build_link_graph(self) -> None:
        try:
            graph = LinkGraph.build(self.database, self.dictionary, **self.options).serialize()
        except ValueError:  # No page is linked to, and the library cannot size an empty graph.
            empty = np.zeros(1, np.int32)
            graph = LinkGraph(self.dictionary, empty, empty, {"dictionary": self.dictionary.uuid}, "").serialize()
        # The library ends this index at the last entity with a neighbour, and training reads past it unchecked.
        graph["indptr"] = np.pad(graph["indptr"], (0, self.dictionary.entity_size + 1 - len(graph["indptr"])), "edge")
        self._save(LinkGraph.load(graph, self.dictionary), self.files.link_graph)

    def build_mentions(self) -> None:
        mentions = MentionDB.build(
            self.database,
            self.dictionary,
            get_tokenizer("regexp"),
            min_link_prob=0.2,
            min_prior_prob=0.01,
            max_mention_len=40,
            case_sensitive=True,
            **self.options,
        )
        self._save(mentions, self.files.mentions)

    def train(self) -> None:
        check_memory(len(self.dictionary), self.width, psutil.virtual_memory().total)
        sys.modules[Wikipedia2Vec.__module__].RawArray = shared_array  # type: ignore[attr-defined]
        model = _SmallTableWikipedia2Vec(self.dictionary)
        model.train(
            self.database,
            LinkGraph.load(str(self.files.link_graph), self.dictionary),
            MentionDB.load(str(self.files.mentions), self.dictionary),
            get_tokenizer("regexp"),
            sentence_detector=None,
            dim_size=self.width,
            init_alpha=self.hyperparameters.learning_rate,
            min_alpha=0.0001,
            window=5,
            negative=5,
            word_neg_power=0.75,
            entity_neg_power=0.0,
            sample=self.hyperparameters.subsampling,
            iteration=self.iterations,
            entities_per_page=10,
            **self.options,
        )
        model.syn1 = None  # Only training needs the output weights.
        self._save(model, self.files.model)

    def export(self) -> None:
        mentions = MentionDB.load(str(self.files.mentions), self.dictionary)
        # An anchor text is kept if most of its links lead to one entity.
        anchors = ((mention.text, mention.index) for mention in mentions if mention.prior_prob > 0.5)
        model = Wikipedia2Vec.load(str(self.files.model), numpy_mmap_mode="r")
        export_model(model, vectors_folder(self.folder), anchors)

    def collect_paragraphs(self) -> None:
        vectors = Vectors(vectors_folder(self.folder))
        write_linked_texts(linked_texts_file(self.folder), collect_texts(self._paragraphs(vectors), vectors))

    def _paragraphs(self, vectors: Vectors) -> Iterator[Paragraph]:
        titles = list(self.database.titles())
        random.Random(0).shuffle(titles)  # Only some pages of a large dump are read, so they are drawn fairly.
        for title in titles:
            for section in self.database.get_paragraphs(title):
                links = [(link.start, vectors.title(link.title)) for link in section.wiki_links]
                yield from paragraphs_of(title, section.text, links)

    @staticmethod
    def _save(result: Any, path: Path) -> None:
        with replacing(path) as temporary:
            result.save(str(temporary))


def main(dump: str, folder: str, width: str, iterations: str, articles: str) -> None:
    multiprocessing.set_start_method("fork")  # The workers then share the open database, and import nothing.
    Training(Path(dump), Path(folder), int(width), int(iterations), int(articles)).run()


if __name__ == "__main__":
    serve(main)
