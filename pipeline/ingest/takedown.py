"""The parts of `joganic forget` that need a source's format."""

import json
import logging
from collections.abc import Collection
from pathlib import Path

from pipeline.ingest.formats import recognise
from pipeline.ingest.nyt.page_cache import page_path
from pipeline.ingest.source import ImportRequest, Unusable
from pipeline.ingest.stage import results_of
from pipeline.reading.json_stream import objects_at
from pipeline.settings import resolve
from warehouse.atomic import replacing
from warehouse.formats import parsing
from warehouse.layout import DataDir, embedded_path
from warehouse.stages.manifest import Output


def erase_fetched(data: DataDir, urls: Collection[str], images: Collection[str]) -> None:
    """Delete these pages and embedded photos. Their places in the API's replies stay, empty, so that paging adds up."""
    for photo in filter(None, (embedded_path(data.fetched, image) for image in images)):
        photo.unlink(missing_ok=True)
    for url in urls:
        page_path(data.fetched, url).unlink(missing_ok=True)
    for path in data.fetched.glob("nyt/[!.]*.json") if urls else ():
        with parsing(path):
            reply = json.loads(path.read_bytes())
        if found := [each for each in objects_at(reply, "response", "docs") if each.get("web_url") in urls]:
            for document in found:
                document.clear()
            with replacing(path) as temporary:
                temporary.write_text(json.dumps(reply))


def ids_in_source(data: DataDir, ingested: Output, ids: Collection[str]) -> set[str]:
    """Those of these articles that the source of an Ingest output has today. No request is made."""
    if "files" not in (inputs := ingested.recipe.inputs) or ingested.figures["format"] == "nyt-api":
        return set()
    settings = resolve(ingested.recipe.settings | {"source": inputs["source"], "fetch_pages": "auto"})
    path, found = Path(inputs["source"]), set()
    logging.disable(logging.WARNING)
    try:
        request = ImportRequest(path=path, settings=settings.source, download=settings.download, fetched=data.fetched)
        for result in results_of(recognise(request), settings.source):
            name = result.article_id if isinstance(result, Unusable) else result.record.article_id
            found |= {name} if name and name in ids else set()
    finally:
        logging.disable(logging.NOTSET)
    return found
