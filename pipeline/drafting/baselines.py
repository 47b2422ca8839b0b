"""What a desk can do without a model: reuse the headline, the lead sentence or the sentence next to the photo."""

from collections.abc import Callable

from pipeline.drafting.draft import Brief


def _sentence_from(brief: Brief, offset: int) -> str:
    """The first sentence at or after a character, else the last."""
    start, end = next((span for span in brief.labels.sentences if span[0] >= offset), brief.labels.sentences[-1])
    return brief.text[start:end]


def lead(brief: Brief) -> str:
    return _sentence_from(brief, brief.text.find("\n") + 1 if brief.place.has_headline else 0)


def headline(brief: Brief) -> str:
    return brief.text.partition("\n")[0] if brief.place.has_headline else lead(brief)


def nearest(brief: Brief) -> str:
    return _sentence_from(brief, brief.photo_offset)


BASELINES: dict[str, Callable[[Brief], str]] = {"headline": headline, "lead": lead, "nearest": nearest}
