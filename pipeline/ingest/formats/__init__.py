"""The source formats. Each has a function that recognises it, which `SOURCES` lists under its name for `--format`."""

import dataclasses

from pipeline.ingest.added import added_files, added_folder
from pipeline.ingest.formats.rss import root_name
from pipeline.ingest.source import NYT_API, ImportRequest, Source
from pipeline.settings.fields import flag
from pipeline.settings.plugins import Registry
from warehouse.errors import JoganicError

# The first to recognise a source reads it, so specific formats come before general ones.
_BUILT_IN = {
    NYT_API: "nyt_api:recognise",
    "mongodump": "mongodump:recognise",
    "goodnews": "benchmarks:recognise_goodnews",
    "visualnews": "benchmarks:recognise_visualnews",
    "nyt-replies": "nyt_replies:recognise",
    "ghost": "publishing:recognise_ghost",
    "jsonl": "json_records:recognise_jsonl",
    "json": "json_records:recognise_json",
    "parquet": "tabular:recognise_parquet",
    "xlsx": "tabular:recognise_xlsx",
    "csv": "tabular:recognise_csv",
    "pages": "saved_files:recognise_pages",
    "wordpress": "wordpress:recognise",
    "feed": "rss:recognise",
    "markdown": "saved_files:recognise_markdown",
}
SOURCES = Registry("joganic.sources", "source format", {name: f"{__name__}.{path}" for name, path in _BUILT_IN.items()})
_TABLES = ("jsonl", "json", "parquet", "xlsx", "csv")
_NATIVE_NAMES = ("records.jsonl", "records.jsonl.gz")
_ADVICE_BY_MAGIC = {
    b"\xd0\xcf\x11\xe0": "It is an old or encrypted Office file: save it as .xlsx or CSV.",
    b"PK": "It is a zip archive: unpack it, or if it is a spreadsheet, save it as .xlsx or CSV.",
    b"\xfd7zXZ": "It is packed with xz: unpack it.",
    b"\x28\xb5\x2f\xfd": "It is packed with zstd: unpack it.",
    b"%PDF": "It is a PDF. Save the story from the web as a page, or put its text in a table.",
    b"bplist": "It is a Safari web archive. Save the page as Page Source, or from another browser.",
    b"-- ": "It is an SQL dump. Export the posts from the site itself, or their table as CSV.",
    b"\x80": "It is a pickle, which could run code and is never loaded. Write it as Parquet or JSON Lines.",
}
_XML_KINDS = {
    "nitf": "NITF",
    "NewsML": "NewsML",
    **dict.fromkeys(("newsItem", "newsMessage", "packageItem"), "NewsML-G2"),
    "mediawiki": "a MediaWiki dump, which belongs after --wikipedia",
}


def recognise(request: ImportRequest) -> Source:
    """Return the source in the format that `--format` names, or else in the first that recognises it."""
    named = request.settings.format
    if request.settings.source != NYT_API:
        _check_file_request(request)
    natives = [request.path / name for name in _NATIVE_NAMES if (request.path / name).is_file()]
    if natives and named in ("", "jsonl"):  # records.jsonl wins over anything else in its folder
        request = dataclasses.replace(request, path=natives[0])
    for name in [named] if named else SOURCES.points:
        if source := SOURCES.load(name)(request):
            if name in _TABLES and request.path.is_dir() and not named:
                _refuse_other_tables(request, source, _TABLES[_TABLES.index(name) + 1 :])
            return _completed(source, name, request)
    added = added_folder(request.path)
    if request.path.is_dir() and added.is_dir() and not request.files:  # `joganic add` has begun an archive here
        empty = Source(files=added_files(added) or [added], root=request.folder, read=lambda: [])
        return _completed(empty, "jsonl", request)
    raise JoganicError(f"{_why_unrecognised(request)} The formats are listed in docs/sources.md.")


def _completed(source: Source, name: str, request: ImportRequest) -> Source:
    return dataclasses.replace(
        source,
        format=name,
        plugin="".join(SOURCES.stamps(name).values()),
        root=request.images or source.root,
        fetched=request.fetched,
        forgotten=request.forgotten,
        added=added_folder(request.path) if source.files else None,
    )


def _check_file_request(request: ImportRequest) -> None:
    if not request.path.exists():
        raise JoganicError(f"--source {request.path} does not exist.")
    for name in ("begin_date", "end_date", "query"):
        if getattr(request.settings, name):
            raise JoganicError(f"{flag(name)} works only with --source {NYT_API}, and filters no file. Leave it out.")


def _refuse_other_tables(request: ImportRequest, source: Source, other_formats: tuple[str, ...]) -> None:
    for name in other_formats:
        other = SOURCES.load(name)(request)
        if other and (other_files := sorted(set(other.files) - set(source.files))):
            raise request.several_sources_error([source.files[0], *other_files])


def _why_unrecognised(request: ImportRequest) -> str:
    if request.settings.format:
        return f"{request.path} holds nothing in the format {request.settings.format}. Check --format."
    if request.path.is_dir():
        native = request.path / _NATIVE_NAMES[0]
        return f"{request.path} holds no source. Expected {native}, another table, an export, saved pages or Markdown."
    (file,) = request.files
    with file.open_bytes() as content:
        start = content.read(512)
    if not start:
        advice = "It is empty."
    elif root := root_name(file):
        kind = _XML_KINDS.get(root, f"XML that begins with <{root}>")
        advice = f"It is {kind}. Of XML, WordPress exports and feeds are read: convert it to CSV or JSON Lines."
    elif start[257:262] == b"ustar":
        advice = "It is a tar archive: unpack it, or if it holds only photos, give it as --images."
    else:
        known = [advice for magic, advice in _ADVICE_BY_MAGIC.items() if start.startswith(magic)]
        advice = known[0] if known else "Name it with --format, or a table's text with --columns article=NAME."
    return f"{request.path} is in no known format. {advice}"
