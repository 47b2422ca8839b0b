"""How well saved pages are read: `python -m benchmarks.pages FOLDER`.

FOLDER has `html/NAME.html.gz`, and `truth.json` with each NAME's `body` and `photos` (`caption`, `urls`). A NAME begins
with its publisher. Every third publisher is held out: mend rules on the others alone.
"""

import gzip
import json
import re
import sys
from collections import Counter
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit

import trafilatura

from pipeline.reading.credits import split_credit, without_label
from pipeline.reading.files import decode_text
from pipeline.reading.page import parse_page


def words(text):
    return re.findall(r"\w+", (text or "").lower())


def shared(found, true):
    return (Counter(words(found)) & Counter(words(true))).total() / max(1, len(words(true)))


def file_names(urls):
    paths = (unquote(urlsplit(url).path + " " + urlsplit(url).query).split() for url in urls)
    return {PurePosixPath(part).name.partition(".")[0].lower() for path in paths for part in path[:1]}


def judged(caption, page, truth):
    """Found: most of the truth's words. Clean: the truth's words exactly, or the truth's without its credit."""
    text, own = "\n".join(page.paragraphs), caption["caption"]
    drafts = [(without_label(split_credit(each.caption or "", text)[0]), each) for each in page.figures]
    bare = without_label(split_credit(own, text)[0])
    if not bare:
        return "credit only", ""
    near = [(words, each) for words, each in drafts if shared(words, bare) >= 0.8]
    if not near:
        return "missed", ""
    right = [pair for pair in near if file_names(pair[1].addresses) & file_names(caption["urls"])]
    others = file_names(url for each in truth["photos"] if each["caption"] != own for url in each["urls"])
    if not right and file_names(near[0][1].addresses) & others:
        return "wrong photo", near[0][0]
    return "clean" if any(words(found) in (words(own), words(bare)) for found, _ in near) else "unclean", near[0][0]


def pages(folder):
    truths = json.loads((folder / "truth.json").read_text(encoding="utf-8"))
    publishers = sorted({name.partition("_")[0] for name in truths})
    for name, truth in sorted(truths.items()):
        html = decode_text(gzip.decompress((folder / "html" / f"{name}.html.gz").read_bytes()))
        yield name, publishers.index(name.partition("_")[0]) % 3 == 2, html, truth | {"photos": truth["photos"] or []}


def main():
    counts, bodies = {False: Counter(), True: Counter()}, {False: [], True: []}
    for _, is_held, html, truth in pages(Path(sys.argv[1])):
        page = parse_page(html)
        counts[is_held].update(judged(each, page, truth)[0] for each in truth["photos"] if each["caption"])
        texts = "\n".join(page.paragraphs), trafilatura.extract(html, include_comments=False)
        bodies[is_held].append(
            [share for text in texts for share in (shared(text, truth["body"]), shared(truth["body"], text))]
        )
    for is_held, rows in bodies.items():
        means = [f"{100 * sum(column) / len(rows):.1f}" for column in zip(*rows, strict=True)]
        print("held out" if is_held else "worked on", len(rows), "pages", dict(counts[is_held]))
        print("  body recall and precision: ours {} {}, trafilatura's {} {}".format(*means))


if __name__ == "__main__":
    main()
