"""The gallery's data: a small index to sort and filter by, and chunks with the photos and coloured captions."""

import io
import math
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote

from more_itertools import chunked
from PIL import Image

from pipeline.pages import data_address
from warehouse.items.labels import Mention
from warehouse.layout import EMBEDDED
from warehouse.tables.schemas import Caption, Sample, Trace

MAX_PHOTOS = 50_000
_CHUNK = 50
_THUMBNAIL_PIXELS = 330e6  # in all, which is about 30 MB
_ARTICLE_CHARACTERS = 20_000_000  # in all
_SMALLEST, _LARGEST = 100 * 100, 384 * 256  # pixels in one thumbnail
_UNTAGGED = ("NAME", "NUMBER")  # labels that the tracer gives to words that spaCy missed
Span = tuple[int, int, list[object]]  # start, end, and [component] or [component, source]


class GalleryItem(NamedTuple):
    sample: Sample
    mentions: list[Mention]  # of the published caption
    drafts: list[Caption | None]  # one for each guidance
    traces: list[list[Trace]]

    def captions(self) -> list[str]:
        """The published caption and the drafts, where they exist."""
        texts = (self.sample.caption, *(draft.caption for draft in self.drafts if draft))
        return [text for text in texts if text is not None]


def pieces(text: str, marked: Iterable[Span], verbs: list[tuple[int, int]]) -> list[list[object]]:
    """The text cut into [words], [words, component] and [words, component, source]. Verbs inside names are skipped."""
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
    articles: Mapping[str, str]  # from `article_words`
    jpeg: Callable[[str], bytes]  # by download key
    verbs: Callable[[list[str]], Iterable[list[tuple[int, int]]]]
    advance: Callable[[int], object]

    def index(self) -> dict[str, object]:
        numbers = {key: number for number, key in enumerate(self.articles)}
        photos = [
            {
                "id": photo.sample.sample_id,
                "file": _file_name(photo.sample),
                "headline": photo.sample.headline,
                "words": _searchable(
                    photo.sample.sample_id, _file_name(photo.sample), photo.sample.headline, *photo.captions()
                ),
                "article": numbers[photo.sample.article_key],
                "drafts": [_index_entry(draft) if draft else None for draft in photo.drafts],
            }
            for photo in self.photos
        ]
        return {
            "guidances": self.guidances,
            "chunkSize": _CHUNK,
            "photos": photos,
            "articles": list(self.articles.values()),
        }

    def chunks(self) -> Iterator[list[dict[str, object]]]:
        for chunk in chunked(self.photos, _CHUNK):
            texts = list(dict.fromkeys(text for photo in chunk for text in photo.captions()))
            verbs = dict(zip(texts, self.verbs(texts), strict=True))
            yield [self._details(photo, verbs) for photo in chunk]
            self.advance(len(chunk))

    def _details(self, photo: GalleryItem, verbs: dict[str, list[tuple[int, int]]]) -> dict[str, object]:
        sample, sentences = photo.sample, dict[str, int]()

        def marked(trace: Trace) -> Span:
            component = "" if trace.label in _UNTAGGED else Mention(0, 0, trace.label, "").component
            source = trace.source if trace.sentence is None else sentences.setdefault(trace.sentence, len(sentences))
            return trace.start, trace.end, [component, source]

        drafts = [
            pieces(draft.caption, map(marked, traces), verbs[draft.caption]) if draft else None
            for draft, traces in zip(photo.drafts, photo.traces, strict=True)
        ]
        named: list[Span] = [(m.start, m.end, [m.component]) for m in photo.mentions]
        return {
            "image": thumbnail(self.jpeg(sample.download_key), len(self.photos)) if sample.download_key else None,
            "reference": pieces(sample.caption, named, verbs[sample.caption]) if sample.caption else None,
            "drafts": drafts,
            "sentences": list(sentences),
        }


def _file_name(sample: Sample) -> str | None:
    has_name = sample.image and not sample.image.startswith(EMBEDDED)
    return unquote(posixpath.basename((sample.image or "").partition("?")[0])) if has_name else None


def article_words(texts: Iterable[tuple[str, str]], photos: Sequence[GalleryItem]) -> dict[str, str]:
    """The distinct words of each photo's article, from its start and as far as the page has room."""
    words = dict.fromkeys((photo.sample.article_key for photo in photos), "")
    room = _ARTICLE_CHARACTERS // max(1, len(words))
    return words | {key: _searchable(text)[:room] for key, text in texts if key in words}


def _searchable(*texts: str | None) -> str:
    return " ".join(dict.fromkeys(" ".join(filter(None, texts)).lower().split()))


def _index_entry(draft: Caption) -> dict[str, object]:
    return {
        "cider": None if draft.cider is None else round(draft.cider, 1),
        "confidence": None if draft.confidence is None else round(draft.confidence, 3),
        "untraced": draft.untraced,
        "unmet": draft.unmet,
        "checks": draft.checks,
        "template": draft.template,
    }
