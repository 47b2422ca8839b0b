"""A Ghost export."""

from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.ingest.source import Entries, Entry, ImportRequest, Source, Unusable
from pipeline.reading.head import FileHead
from pipeline.reading.json_stream import dig, items_among_others, objects_at, text_at
from warehouse.scratch import scratch_database

_SITE = "__GHOST_URL__/"  # stands for the site's own address; a backup has the photos under the rest of the path


def recognise(request: ImportRequest) -> Source | None:
    file = request.only_file(lambda file: _prefix(file) is not None)
    if file is None:
        return None
    return Source(format="Ghost", files=[file.path], root=request.folder, read=lambda: _read(file.path, _prefix(file)))


def _prefix(file: FileHead) -> str | None:
    document = file.json()
    for prefix, export in (("db.item.data", next(iter(objects_at(document, "db")), None)), ("data", document)):
        if isinstance(dig(export, "data"), dict) and dig(
            export, "meta", "exported_on" if prefix == "data" else "version"
        ):
            return prefix
    return None


def _text(post: Any, name: str) -> str | None:
    return (text_at(post, name) or "").replace(_SITE, "") or None


def _read(path: Path, prefix: str | None) -> Entries:
    with closing(scratch_database()) as database:
        database.execute("CREATE TABLE captions (post PRIMARY KEY, caption)")
        details = items_among_others(path, f"{prefix}.posts_meta.item")
        captions = ((text_at(each, "post_id"), text_at(each, "feature_image_caption")) for each in details)
        database.executemany("INSERT OR REPLACE INTO captions VALUES (?, ?)", captions)
        for number, post in enumerate(items_among_others(path, f"{prefix}.posts.item"), 1):
            location, name, image = f"post {number}", text_at(post, "id"), _text(post, "feature_image")
            if dig(post, "type") == "page" or dig(post, "status") not in (None, "published", "sent"):
                yield Unusable(location, "not a published post", text_at(post, "title"), article_id=name)
                continue
            (caption,) = database.execute("SELECT caption FROM captions WHERE post = ?", [name]).fetchone() or (None,)
            yield Entry(
                location,
                article_id=name,
                article=_text(post, "html") or _text(post, "plaintext"),
                headline=text_at(post, "title"),
                date=str(dig(post, "published_at") or ""),
                image=image,
                caption=caption if image else None,
                position=0 if image else None,
            )
