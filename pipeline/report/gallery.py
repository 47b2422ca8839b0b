"""Prepares the gallery's data: a small index to sort and filter by, and chunks that hold photos and marked captions.

`pages/report.js` reads both. It parses a chunk only when one of its photos is shown. A report is passed
around, so they hold nothing that the page does not show: of an article, only the sentences that its drafts cite.
"""

import io
import math
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from more_itertools import chunked
from PIL import Image

from pipeline.labels import verb_spans
from pipeline.pages import data_address
from warehouse.items.labels import Mention
from warehouse.items.photos import Photo
from warehouse.items.store import ItemStore
from warehouse.layout import EMBEDDED
from warehouse.tables.schemas import Caption, Sample, Trace

MAX_PHOTOS = 50_000
_CHUNK_SIZE = 50
_TOTAL_PIXELS = 330e6  # of all thumbnails, which is about 30 MB
_MIN_PIXELS = 100 * 100
_MAX_PIXELS = 384 * 256
_UNTAGGED = ("NAME", "NUMBER")  # the labels of traced words that spaCy missed, which belong to no component


class GalleryItem(NamedTuple):
    sample: Sample
    mentions: list[Mention]  # of the published caption
    drafts: list[Caption | None]  # one for each guidance, and then for each imported run
    traces: list[list[Trace]]  # of each draft

    def captions(self) -> list[str]:
        """Return the published caption, if there is one, and the drafts."""
        published = [self.sample.caption] if self.sample.caption else []
        return published + [draft.caption for draft in self.drafts if draft]


class Mark(NamedTuple):
    """Characters of a caption that the page colours."""

    start: int
    end: int
    component: str
    source: str | None = None  # as in the table `traces`
    sentence: str | None = None  # the article's, if that is the source


def pieces(text: str, names: Sequence[Mark], verbs: Iterable[tuple[int, int]], cited: list[str]) -> list[list[object]]:
    """Cut a caption into [words] and [words, component, source]. A verb inside a name is not marked.

    A photo's drafts often cite one sentence, so each is added to `cited` once, and its number there is the source.
    """
    marks = list(names)
    for start, end in verbs:
        if not any(name.start < end and start < name.end for name in names):
            marks.append(Mark(start, end, "context"))
    stretches: list[list[object]] = []
    position = 0
    for mark in sorted(marks, key=lambda mark: mark.start):
        if mark.start < position:
            continue
        if mark.sentence and mark.sentence not in cited:
            cited.append(mark.sentence)
        source = cited.index(mark.sentence) if mark.sentence else mark.source
        stretches += [[text[position : mark.start]], [text[mark.start : mark.end], mark.component, source]]
        position = mark.end
    stretches.append([text[position:]])
    return [stretch for stretch in stretches if stretch[0]]  # Those without words are left out.


def thumbnail(jpeg: bytes, photo_count: int) -> str:
    """Return a `data:` address. The more photos there are, the smaller each is, so that the page opens quickly."""
    image = Image.open(io.BytesIO(jpeg))
    pixels = min(_MAX_PIXELS, max(_MIN_PIXELS, _TOTAL_PIXELS / photo_count))
    scale = math.sqrt(pixels / (image.width * image.height))
    image.thumbnail((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    webp = io.BytesIO()
    image.save(webp, "WEBP", quality=55, method=2)
    return data_address(webp.getvalue(), "image/webp")


@dataclass(frozen=True)
class Gallery:
    items: Sequence[GalleryItem]
    labels: Sequence[str]  # the guidance or imported run behind each of an item's drafts
    photos: ItemStore[bytes]
    spacy_model: str
    advance: Callable[[int], object]  # it is told of each chunk's photos, to show progress

    def index(self) -> dict[str, object]:
        return {"labels": self.labels, "chunkSize": _CHUNK_SIZE, "photos": [_index_entry(item) for item in self.items]}

    def chunks(self) -> Iterator[list[dict[str, object]]]:
        for chunk in chunked(self.items, _CHUNK_SIZE):
            texts = list({text for item in chunk for text in item.captions()})
            verbs_of = dict(zip(texts, verb_spans(texts, self.spacy_model), strict=True))
            yield [self._details(item, verbs_of) for item in chunk]
            self.advance(len(chunk))

    def _details(self, item: GalleryItem, verbs_of: Mapping[str, list[tuple[int, int]]]) -> dict[str, object]:
        sample = item.sample
        sentences: list[str] = []
        drafts = []
        for draft, traces in zip(item.drafts, item.traces, strict=True):
            marks = [_mark_of(trace) for trace in traces]
            drafts.append(pieces(draft.caption, marks, verbs_of[draft.caption], sentences) if draft else None)
        details: dict[str, object] = {"drafts": drafts, "sentences": sentences}
        if sample.caption:
            marks = [Mark(mention.start, mention.end, mention.component) for mention in item.mentions]
            details["reference"] = pieces(sample.caption, marks, verbs_of[sample.caption], sentences)
        if sample.download_key:
            details["image"] = thumbnail(Photo.unpack(self.photos[sample.download_key]).jpeg, len(self.items))
        return details


def _mark_of(trace: Trace) -> Mark:
    component = "" if trace.label in _UNTAGGED else Mention(trace.start, trace.end, trace.label, trace.text).component
    return Mark(trace.start, trace.end, component, trace.source, trace.sentence)


def _index_entry(item: GalleryItem) -> dict[str, object]:
    sample = item.sample
    file_name = None
    if sample.image and not sample.image.startswith(EMBEDDED):
        file_name = unquote(posixpath.basename(sample.image.partition("?")[0]))
    return {
        "id": sample.sample_id,
        "file": file_name,
        "headline": sample.headline,
        "words": " ".join(dict.fromkeys(" ".join(item.captions()).split())),  # to search; each word once
        "drafts": [draft and _draft_entry(draft) for draft in item.drafts],
    }


def _draft_entry(draft: Caption) -> dict[str, object]:
    return {
        "cider": draft.cider and round(draft.cider, 1),
        "confidence": draft.confidence and round(draft.confidence, 3),
        "untraced": draft.untraced,
        "unsupported": draft.unsupported,
        "unmet": draft.unmet,
        "checks": draft.checks,
        "template": draft.template,
    }
