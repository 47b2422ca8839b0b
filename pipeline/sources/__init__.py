"""The source formats. To add one, write a module with a `recognise` function and list it here."""

from pipeline.sources import jsonl
from pipeline.sources.base import Request, Source
from warehouse.errors import JoganicError

FORMATS = (jsonl,)


def recognise(request: Request) -> Source:
    if not request.path.exists():
        raise JoganicError(f"--source {request.path} does not exist.")
    for module in FORMATS:
        if source := module.recognise(request):
            return source
    raise JoganicError(f"{request.path} holds no source. Expected {request.path / 'records.jsonl'}.")
