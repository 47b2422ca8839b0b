"""Stories as a build would read them. All names in the tests of subjects and drafting are invented."""

import functools

from pipeline.labels import label_article, label_captions
from pipeline.subjects.names import named_in
from pipeline.subjects.people import Story

MODEL = "en_core_web_lg"


@functools.cache
def story_of(text, has_headline=False, date=None):
    return Story(text, label_article(text, MODEL), has_headline, MODEL, date)


def labels_of(caption):
    (labels,) = label_captions([caption], MODEL)
    return labels


def names_in(caption, story):
    """Return the story's people whom a caption names."""
    return [story.people[index].name for index in named_in(caption, labels_of(caption).mentions, story.people)]
