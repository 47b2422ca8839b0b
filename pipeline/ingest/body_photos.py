"""A record for each photo inside an entry's body, beside the entry's own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pipeline.ingest.normalise import Usable, article_of, record_of
from pipeline.ingest.source import Entry, Unusable
from pipeline.reading.addresses import locate, photo_key
from pipeline.settings.source import SourceSettings


def _placed(result: Usable | Unusable, position: int) -> Usable | Unusable:
    """A figure's position counts paragraphs already, where an entry's counts lines."""
    if isinstance(result, Unusable) or result.record.position is not None:
        return result
    return result._replace(record=replace(result.record, position=position))


def records_of(entry: Entry, settings: SourceSettings, root: Path, prepared: bool) -> Iterator[Usable | Unusable]:
    """A row without a photo becomes the first of its body's. A row's photo that is also in the body counts once."""
    own = record_of(entry, settings, prepared)
    figures = [] if isinstance(own, Unusable) else article_of(entry, prepared).figures
    if isinstance(own, Unusable) or not figures:
        yield own
        return
    row, others, is_matched = own.record, [], False
    for number, figure in enumerate(figures, 1):
        image = locate(figure.addresses, entry.markdown_in or root, row.url, root)
        part = replace(entry, image=image, caption=figure.caption, credit=figure.credit, position=None)
        bare = replace(part, id=None, who=None, when=None, where=None, notices=())
        found = record_of(
            replace(bare, location_in_source=f"{entry.location_in_source}, figure {number}"), settings, False
        )
        if row.image:
            is_own = isinstance(found, Usable) and photo_key(found.record.image or "") == photo_key(row.image)
        else:
            is_own = not row.caption or (isinstance(found, Usable) and found.record.caption == row.caption)
        if is_own and not is_matched:
            given = {name: getattr(entry, name) or getattr(part, name) for name in ("image", "caption", "credit")}
            own, is_matched = _placed(record_of(replace(entry, **given), settings, False), figure.position), True
        else:
            others.append(
                _placed(found._replace(in_body=True) if isinstance(found, Usable) else found, figure.position)
            )
    yield own
    yield from others
