"""The source formats. Each has a `recognise` function, and is listed in `SOURCES`."""

import dataclasses

from pipeline.ingest.added import added_records
from pipeline.ingest.formats import jsonl, nyt_api
from pipeline.ingest.source import ImportRequest, Source
from pipeline.reading.head import FileHead
from pipeline.reading.opening import encoded_as, open_bytes
from pipeline.reading.xml_stream import root_name
from pipeline.settings.plugins import Registry, modules_of
from warehouse.errors import JoganicError

TABLE_FORMATS = "jsonl json_records parquet xlsx delimited"
# The first to recognise a source reads it, so specific formats come before general ones.
_FORMATS = f"nyt_api mongodump goodnews visualnews nyt_replies ghost {TABLE_FORMATS}"
_FORMATS += " saved_pages wordpress feeds markdown_posts"
SOURCES = Registry("joganic.sources", "source format", modules_of(__name__, _FORMATS, "recognise"))
_TABLES = TABLE_FORMATS.split()
_ADVICE = {
    b"\xd0\xcf\x11\xe0": "It is an old or encrypted Office file: save it as .xlsx or CSV.",
    b"PK": "It is a zip archive: unpack it, or if it is a spreadsheet, save it as .xlsx or CSV.",
    b"BZh": "It is packed with bzip2: unpack it. A Wikipedia dump belongs after --wikipedia.",
    b"\xfd7zXZ": "It is packed with xz: unpack it.",
    b"\x28\xb5\x2f\xfd": "It is packed with zstd: unpack it.",
    b"%PDF": "It is a PDF. Save the story from the web as a page, or put its text in a table.",
    b"bplist": "It is a Safari web archive. Save the page as Page Source, or from another browser.",
    b"WARC/": "It is a WARC archive. Extract its pages into a folder.",
    b"SQLite format": "It is an SQLite database. Export its table of articles as CSV.",
    b"-- ": "It is an SQL dump. Export the posts from the site itself, or their table as CSV.",
    b"ARROW1": "It is an Arrow file. Write it as Parquet.",
    b"\xff\xff\xff\xff": "It is an Arrow stream. Write it as Parquet.",
    b"\x80": "It is a pickle, which could run code and is never loaded. Write it as Parquet or JSON Lines.",
}
_XML_KINDS = {
    "nitf": "NITF",
    "NewsML": "NewsML",
    **dict.fromkeys(("newsItem", "newsMessage", "packageItem"), "NewsML-G2"),
    **dict.fromkeys(("urlset", "sitemapindex"), "a sitemap, which has no articles"),
    "mediawiki": "a MediaWiki dump, which belongs after --wikipedia",
    "Workbook": "an XML spreadsheet",
}


def recognise(request: ImportRequest) -> Source:
    with encoded_as(request.settings.encoding):
        return _recognise(request)


def _recognise(request: ImportRequest) -> Source:
    if not request.path.exists() and request.settings.source != nyt_api.NAME:
        raise JoganicError(f"--source {request.path} does not exist.")
    native = next((request.path / name for name in jsonl.NATIVE_NAMES if (request.path / name).is_file()), None)
    if native:  # records.jsonl wins over anything else in its folder
        request = dataclasses.replace(request, path=native)
    for name in SOURCES.points:
        if source := SOURCES.load(name)(request):
            if name in _TABLES and request.path.is_dir():  # it must be the folder's only table
                tables = (SOURCES.load(other)(request) for other in _TABLES[_TABLES.index(name) + 1 :])
                if others := sorted({file for table in tables if table for file in table.files} - set(source.files)):
                    raise request.several_sources_error([source.files[0], *others])
            added = added_records(request, source) if source.files else None
            return dataclasses.replace(
                source,
                root=request.images or source.root,
                fetched=request.fetched,
                plugin="".join(SOURCES.stamps(name).values()),
                added=added if added and added.is_file() else None,
            )
    raise JoganicError(f"{_unrecognised(request)} The formats are listed in docs/sources.md.")


def _unrecognised(request: ImportRequest) -> str:
    if request.path.is_dir():
        expected = request.path / jsonl.NATIVE_NAMES[0]
        return (
            f"{request.path} holds no source. Expected {expected}, another table, an export, saved pages or Markdown."
        )
    with open_bytes(request.path) as file:
        start = file.read(512)
    advice = next((advice for magic, advice in _ADVICE.items() if start.startswith(magic)), None)
    if start[257:262] == b"ustar":
        advice = "It is a tar archive: unpack it, or if it holds only photos, give it as --images."
    if root := root_name(FileHead(request.path).text()):
        kind = _XML_KINDS.get(root, f"XML that begins with <{root}>")
        advice = f"It is {kind}. Of XML, WordPress exports and feeds are read: convert it to CSV or JSON Lines."
    advice = advice or ("If it is a table, name its text with --columns article=NAME." if start else "It is empty.")
    return f"{request.path} is in no known format. {advice}"
