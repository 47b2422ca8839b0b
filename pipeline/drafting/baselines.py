"""What a desk can do without a model: reuse the headline, the lead sentence or the sentence next to the photo."""

from collections.abc import Callable

from pipeline.drafting.draft import DraftRequest


def _sentence_from(request: DraftRequest, offset: int) -> str:
    """The first sentence at or after a character, else the last."""
    start, end = next((span for span in request.labels.sentences if span[0] >= offset), request.labels.sentences[-1])
    return request.text[start:end]


def lead(request: DraftRequest) -> str:
    return _sentence_from(request, request.text.find("\n") + 1 if request.position.has_headline else 0)


def headline(request: DraftRequest) -> str:
    return request.text.partition("\n")[0] if request.position.has_headline else lead(request)


def nearest(request: DraftRequest) -> str:
    return _sentence_from(request, request.photo_offset)


BASELINES: dict[str, Callable[[DraftRequest], str]] = {"headline": headline, "lead": lead, "nearest": nearest}
RULES = "rules"  # how the desk drafts with no trained run; a baseline of builds that compare photos with passages
