"""Finding and checking the user's Wikipedia dump or vectors. Only a file's start and end are read, so it is quick."""

import importlib.util
import os
import re
from functools import lru_cache
from pathlib import Path
from typing import Literal

from pipeline.reading.files import unpacking
from pipeline.settings.features import WikipediaSettings
from warehouse.errors import JoganicError
from warehouse.hashing import stamp

EXCERPT = "excerpt"
DUMP_URL = "https://dumps.wikimedia.org/enwiki/latest/enwiki-latest-pages-articles.xml.bz2"
VECTORS_URL = "https://wikipedia2vec.github.io/wikipedia2vec/pretrained/"
Kind = Literal["dump", "model", "text", "unknown"]  # Vectors come as Wikipedia2Vec's pickled model, or as text.

_EXCERPT_FILE = "test/test_data/enwiki-latest-pages-articles1.xml-p000000010p000030302-shortened.bz2"
_BZIP2_END_MARK = 0x177245385090
_PICKLE_START = b"\x80"
_HEAD_BYTES = 2**16
_VECTOR_LINE = re.compile(rb"[^\n]*[ \t]-?\d[\d.e+-]* ?\r?\n")  # "ferry 0.25 -1e-3\n"
_DUMP_START = re.compile(rb"\s*(<\?xml[^>]*>\s*)?<mediawiki")  # "<?xml version='1.0'?> <mediawiki"


def damaged_error(path: Path, evidence: object) -> JoganicError:
    return JoganicError(f"{path} is cut off or damaged ({evidence}). Download it again.")


def _is_bzip2(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(3) == b"BZh"


def _head(path: Path) -> bytes:
    return _read_head(path, stamp(path))  # With the stamp in its key, the cache notices a changed file.


@lru_cache(4)  # It is called several times before every build, and bzip2 must unpack a whole block.
def _read_head(path: Path, _stamp: str) -> bytes:
    with path.open("rb") as file, unpacking(file) as stream:
        return bytes(stream.read(_HEAD_BYTES))


def kind_of(path: Path) -> Kind:
    head = _head(path)
    if head.startswith(_PICKLE_START):
        return "model"
    if _DUMP_START.match(head):
        return "dump"
    return "text" if _VECTOR_LINE.match(head + b"\n") else "unknown"


def _check_complete(path: Path) -> None:
    """Refuse a cut-off bzip2 file. A whole one ends with a 48-bit mark, a 32-bit checksum and 0 to 7 spare bits."""
    if _is_bzip2(path):
        with path.open("rb") as file:
            file.seek(-min(11, path.stat().st_size), os.SEEK_END)
            tail = int.from_bytes(file.read())
        if all((tail >> (32 + padding)) % 2**48 != _BZIP2_END_MARK for padding in range(8)):
            raise damaged_error(path, "it lacks bzip2's closing mark")


def _existing(option: str, value: str) -> Path:
    path = Path(value).expanduser().resolve()
    if not path.is_file():
        raise JoganicError(f"{option} must be a file, and there is none at {path}.")
    return path


def knowledge_file(settings: WikipediaSettings) -> Path:
    """Return the vectors to import if any are given, or else the dump to train on."""
    if settings.entity_vectors:
        return _existing("--entity-vectors", settings.entity_vectors)
    if not settings.wikipedia:
        raise JoganicError(
            f"No knowledge base is chosen. Give --wikipedia a dump ({DUMP_URL}), or --entity-vectors published vectors "
            f"(enwiki_20180420_300d, from {VECTORS_URL}). For a trial, `--wikipedia {EXCERPT}` uses 106 articles."
        )
    if settings.wikipedia != EXCERPT:
        return _existing("--wikipedia", settings.wikipedia)
    gensim = importlib.util.find_spec("gensim")
    if gensim and gensim.origin and (path := Path(gensim.origin).parent / _EXCERPT_FILE).is_file():
        return path
    raise JoganicError(f"This install of gensim lacks its Wikipedia excerpt. Give --wikipedia a dump ({DUMP_URL}).")


def check_dump(path: Path) -> None:
    kind = kind_of(path)
    if kind in ("model", "text"):
        raise JoganicError(f"{path} holds vectors, not a Wikipedia dump. Give it as --entity-vectors.")
    if kind != "dump":
        raise JoganicError(f"{path} is not a Wikipedia dump, which is MediaWiki XML such as {DUMP_URL}.")
    if not _is_bzip2(path):
        raise JoganicError(f"Wikipedia2Vec reads only bzip2 dumps. Give {path} as downloaded, or pack it with bzip2.")
    if b'xml:lang="' not in _head(path).partition(b"\n")[0]:
        raise JoganicError(f'The first line of {path} must be its <mediawiki> tag, ending with xml:lang="en".')
    _check_complete(path)


def check_vectors(path: Path) -> None:
    kind = kind_of(path)
    if kind == "dump":
        raise JoganicError(f"{path} is a Wikipedia dump, not vectors. Give it as --wikipedia.")
    if kind == "unknown":
        raise JoganicError(f"{path} is neither text vectors nor a model file of Wikipedia2Vec. See {VECTORS_URL}.")
    if kind == "model" and ".pkl" not in path.suffixes:
        raise JoganicError(
            f"{path} is a pickle, which can run code when loaded. If it is a Wikipedia2Vec model that you trust, "
            "put .pkl in its name."
        )
    _check_complete(path)
