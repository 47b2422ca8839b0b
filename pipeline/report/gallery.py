"""The gallery's data: a small index to sort and filter by, and chunks with the photos and coloured captions."""

import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from pipeline.support.chunks import chunked
from pipeline.support.pages import data_address
from warehouse.items.labels import Mention
from warehouse.tables.schemas import Caption, Sample, Trace

MAX_PHOTOS = 50_000
_CHUNK = 50
_THUMBNAIL_PIXELS = 330e6  # in all, which is about 30 MB
_SMALLEST, _LARGEST = 100 * 100, 384 * 256
_UNTAGGED = ("NAME", "NUMBER")


class GalleryItem(NamedTuple):
    sample: Sample
    mentions: list[Mention]  # of the published caption
    drafts: list[Caption | None]  # one for each guidance
    traces: list[list[Trace]]


def pieces(
    text: str, marked: Iterable[tuple[int, int, list[object]]], verbs: list[tuple[int, int]]
) -> list[list[object]]:
    """The text cut into [words], [words, component] and [words, component, source]. A name outranks a verb in it."""
    spans = sorted(marked, key=lambda span: span[0])
    spans += [(a, b, ["context"]) for a, b in verbs if not any(start < b and a < end for start, end, _ in spans)]
    found: list[list[object]] = []
    at = 0
    for start, end, marks in sorted(spans, key=lambda span: span[0]):
        if start >= at:
            found += [[text[at:start]], [text[start:end], *marks]]
            at = end
    found.append([text[at:]])
    return [piece for piece in found if piece[0]]


def thumbnail(jpeg: bytes, photos: int) -> str:
    """The more photos there are, the smaller each is, so that the file stays quick to open."""
    image, content = Image.open(io.BytesIO(jpeg)), io.BytesIO()
    scale = math.sqrt(min(_LARGEST, max(_SMALLEST, _THUMBNAIL_PIXELS / photos)) / (image.width * image.height))
    image.thumbnail((math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image.save(content, "WEBP", quality=55, method=2)
    return data_address(content.getvalue(), "image/webp")


@dataclass(frozen=True)
class Gallery:
    photos: Sequence[GalleryItem]
    guidances: Sequence[str]
    jpeg: Callable[[str], bytes]  # by download key
    verbs: Callable[[list[str]], Iterable[list[tuple[int, int]]]]
    advance: Callable[[int], object] = int

    def index(self) -> dict[str, object]:
        photos = [
            {
                "id": sample.sample_id,
                "headline": sample.headline,
                "words": _searchable(
                    sample.sample_id, sample.headline, sample.caption, *(d.caption for d in drafts if d)
                ),
                "drafts": [draft and _facts(draft) for draft in drafts],
            }
            for sample, _, drafts, _ in self.photos
        ]
        return {"guidances": self.guidances, "chunkSize": _CHUNK, "photos": photos}

    def chunks(self) -> Iterator[list[dict[str, object]]]:
        for chunk in chunked(self.photos, _CHUNK):
            captions = (
                text for each in chunk for text in (each.sample.caption, *(d.caption for d in each.drafts if d))
            )
            texts = list(dict.fromkeys(text for text in captions if text is not None))
            verbs = dict(zip(texts, self.verbs(texts), strict=True))
            yield [self._details(photo, verbs) for photo in chunk]
            self.advance(len(chunk))

    def _details(self, photo: GalleryItem, verbs: dict[str, list[tuple[int, int]]]) -> dict[str, object]:
        sample, sentences = photo.sample, dict[str, int]()

        def marked(trace: Trace) -> tuple[int, int, list[object]]:
            component = "" if trace.label in _UNTAGGED else Mention(0, 0, trace.label, "").component
            source = trace.source if trace.sentence is None else sentences.setdefault(trace.sentence, len(sentences))
            return trace.start, trace.end, [component, source]

        drafts = [
            draft and pieces(draft.caption, map(marked, traces), verbs[draft.caption])
            for draft, traces in zip(photo.drafts, photo.traces, strict=True)
        ]
        named: list[tuple[int, int, list[object]]] = [(m.start, m.end, [m.component]) for m in photo.mentions]
        return {
            "image": sample.download_key and thumbnail(self.jpeg(sample.download_key), len(self.photos)),
            "reference": sample.caption and pieces(sample.caption, named, verbs[sample.caption]),
            "drafts": drafts,
            "sentences": list(sentences),
        }


def _searchable(*texts: str | None) -> str:
    return " ".join(dict.fromkeys(" ".join(filter(None, texts)).lower().split()))


def _facts(draft: Caption) -> dict[str, object]:
    return {
        "cider": draft.cider and round(draft.cider, 1),
        "confidence": draft.confidence and round(draft.confidence, 3),
        "untraced": draft.untraced,
        "unmet": draft.unmet,
        "template": draft.template,
    }
