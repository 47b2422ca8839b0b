"""What can be written with no training: by the rules, or by copying the headline or a sentence of the story."""

from collections.abc import Callable

from pipeline.subjects.people import Story
from pipeline.writers.brief import Brief, Writer
from pipeline.writers.rules import RulesWriter

RULES = "rules"
# Each of these can be given as `--run` to the desk and to `joganic caption`. A build that compares photos with
# passages scores them beside the baselines.
UNTRAINED_WRITERS: dict[str, Callable[[], Writer]] = {
    RULES: RulesWriter,
}


def _sentence_from(story: Story, offset: int) -> str:
    """Return the first sentence at or after a character, or else the last."""
    sentences = story.labels.sentences
    start, end = next((span for span in sentences if span[0] >= offset), sentences[-1])
    return story.text[start:end]


def lead(brief: Brief) -> str:
    return _sentence_from(brief.story, brief.story.offset_after(paragraphs=0))


def headline(brief: Brief) -> str:
    return brief.story.text.partition("\n")[0] if brief.story.has_headline else lead(brief)


def nearest(brief: Brief) -> str:
    """Return the sentence that follows the photo."""
    return _sentence_from(brief.story, brief.story.offset_after(brief.features.position.paragraphs_before))


BASELINES: dict[str, Callable[[Brief], str]] = {"headline": headline, "lead": lead, "nearest": nearest}
