"""Small invented stand-ins for published vectors and for a Wikipedia dump."""

import bz2
import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np

# Titles of the dump, each with the words that surround links to it.
TOPICS = {
    "William Pedersen": "architect tower glass design drawing studio",
    "Port Ansel": "harbour ferry tide quay fishing boats",
    "Marlow Orchestra": "violin concert symphony conductor rehearsal hall",
    "Tessel River": "flood bank bridge water valley current",
    "Ines Okafor": "mayor council vote budget election speech",
    "Harrow United": "goal match striker league season coach",
}
REDIRECTS = {"Ansel Harbour": "Port Ansel"}
ANCHORS = {"Harrovians": "Harrow United"}


def _commonest(pattern: str, count: int) -> list[str]:
    lines = (files("pipeline.sample") / "records.jsonl").read_text(encoding="utf-8").splitlines()
    text = "\n".join(dict.fromkeys(json.loads(line)["article"] for line in lines))
    return [found for found, _ in Counter(re.findall(pattern, text)).most_common(count)]


def write_vectors(
    path: Path, words: Sequence[str] | None = None, entities: Sequence[str] | None = None, width: int = 16
) -> Path:
    """Seeded random vectors in the word2vec text format; by default, for the built-in sample's words and names."""
    words = _commonest(r"\b[a-z]+\b", 500) if words is None else words
    entities = _commonest(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*", 100) if entities is None else entities
    keys = [*words, *("ENTITY/" + title.replace(" ", "_") for title in entities)]
    vectors = np.random.default_rng(0).normal(size=(len(keys), width))
    rows = (f"{key} {' '.join(f'{value:.4f}' for value in row)}\n" for key, row in zip(keys, vectors, strict=True))
    path.write_text(f"{len(keys)} {width}\n" + "".join(rows), encoding="utf-8")
    return path


def write_dump(path: Path) -> Path:
    """A bzip2 MediaWiki dump of TOPICS, REDIRECTS and some pages that link to them, also by way of ANCHORS."""
    chance = random.Random(0)
    links = [(title, f"[[{title}]]") for title in TOPICS]
    links += [(title, f"[[{name}]]") for name, title in REDIRECTS.items()]
    links += [(title, f"[[{title}|{text}]]") for text, title in ANCHORS.items()]

    def paragraph(title: str, link: str) -> str:
        words = chance.choices(TOPICS[title].split(), k=8)
        return f"The {' '.join(words[:4])} of {link} and the {' '.join(words[4:])}."

    def page(title: str, text: str, extra: str = "") -> str:
        return f"<page><title>{title}</title><ns>0</ns>{extra}<revision><text>{escape(text)}</text></revision></page>"

    titles = [*TOPICS, *(f"Almanac {number}" for number in range(24))]
    pages = [page(title, "\n\n".join(paragraph(*link) for link in links)) for title in titles]
    pages += [page(name, f"#REDIRECT [[{title}]]", f'<redirect title="{title}"/>') for name, title in REDIRECTS.items()]
    lines = ['<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.10/" xml:lang="en">', *pages, "</mediawiki>\n"]
    path.write_bytes(bz2.compress("\n".join(lines).encode()))
    return path
