"""The steps of `joganic forget` that need a source's format: what it has fetched, and what was added to it."""

import json
import logging
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from pipeline.ingest.added import FOLDER, added_files, added_folder
from pipeline.ingest.formats import recognise
from pipeline.ingest.formats.nyt_replies import page_path
from pipeline.ingest.source import NYT_API, ImportRequest, Unusable
from pipeline.ingest.stage import results_of
from pipeline.reading.json_files import objects_at
from pipeline.settings import resolve
from warehouse.atomic import locked, replacing
from warehouse.formats import parsing
from warehouse.layout import DataDir, embedded_path
from warehouse.stages.manifest import Ingested, Output


def erase_fetched(data: DataDir, urls: Collection[str], images: Collection[str]) -> None:
    """Delete these pages and embedded photos. In the API's replies they become empty objects, so paging adds up."""
    for image in images:
        if photo := embedded_path(data.fetched, image):
            photo.unlink(missing_ok=True)
    for url in urls:
        page_path(data.fetched, url).unlink(missing_ok=True)
    for path in data.fetched.glob("nyt/[!.]*.json"):
        with parsing(path):
            reply = json.loads(path.read_bytes())
        erased = [document for document in objects_at(reply, "response", "docs") if document.get("web_url") in urls]
        for document in erased:
            document.clear()
        if erased:
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(reply))


def erase_added(ingested: Output[Ingested], article_ids: Collection[str], sample_ids: Collection[str]) -> list[Path]:
    """Erase these articles' lines and photos from a source's `added/`, and return the files that changed."""
    folder = added_folder(Path(ingested.recipe.inputs["source"]))
    if not added_files(folder):
        return []
    with locked(folder / ".lock", "adding captions"):
        kept_lines: dict[Path, list[bytes]] = {}
        kept_images = set()
        erased_images = set()
        changed = []
        for path in added_files(folder):
            lines = path.read_bytes().splitlines(keepends=True)
            kept_lines[path] = []
            for line in lines:
                record = _added_record(line)
                is_broken_and_theirs = not record and any(f'"{name}"'.encode() in line for name in article_ids)
                if record.get("article_id") in article_ids or record.get("id") in sample_ids or is_broken_and_theirs:
                    erased_images.add(record.get("image", ""))
                else:
                    kept_images.add(record.get("image", ""))
                    kept_lines[path].append(line)
            if kept_lines[path] != lines:
                changed.append(path)
        # The photos go first, since only the lines tell which they are. Any that `add` did not copy are the user's own.
        for image in erased_images - kept_images:
            for root in (folder.parent, Path(ingested.details.root)):
                photo = (root / image).resolve()
                if photo.is_relative_to(root.resolve() / FOLDER) and photo.is_file():
                    photo.unlink()
        for path in changed:
            with replacing(path) as temporary:
                temporary.write_bytes(b"".join(kept_lines[path]))
    return changed


def _added_record(line: bytes) -> dict[str, str]:
    """Return a line's values as text, or nothing if it is broken."""
    with suppress(ValueError, AttributeError):
        return {name: str(value) for name, value in json.loads(line).items() if value is not None}
    return {}


def ids_in_source(data: DataDir, ingested: Output, ids: Collection[str]) -> set[str]:
    """Return those of these articles that the source of an Ingest output has today. No request is made."""
    inputs = ingested.recipe.inputs
    if "files" not in inputs or ingested.figures["format"] == NYT_API:
        return set()
    options = {"source": inputs["source"], "format": inputs.get("format", ""), "fetch_pages": "auto"}
    settings = resolve(ingested.recipe.settings | options)
    path = Path(inputs["source"])
    request = ImportRequest(path=path, settings=settings.source, download=settings.download, fetched=data.fetched)
    present = set()
    logging.disable(logging.WARNING)
    try:
        for result in results_of(recognise(request), settings.source):
            article_id = result.article_id if isinstance(result, Unusable) else result.record.article_id
            if article_id and article_id in ids:
                present.add(article_id)
    finally:
        logging.disable(logging.NOTSET)
    return present
