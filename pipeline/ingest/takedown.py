"""The parts of `joganic forget` that need a source's format."""

import json
import logging
from collections.abc import Collection
from pathlib import Path

from pipeline.ingest.formats import recognise
from pipeline.ingest.formats.nyt_replies import page_path
from pipeline.ingest.source import NYT_API, ImportRequest, Unusable
from pipeline.ingest.stage import results_of
from pipeline.reading.json_files import objects_at
from pipeline.settings import resolve
from warehouse.atomic import replacing
from warehouse.formats import parsing
from warehouse.layout import DataDir, embedded_path
from warehouse.stages.manifest import Output


def erase_fetched(data: DataDir, urls: Collection[str], images: Collection[str]) -> None:
    """Delete these pages and embedded photos. Their places in the API's replies stay, empty, so that paging adds up."""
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
