"""The data set statistics of the paper's Tables 2, 5, 6 and 7."""

from collections import Counter
from collections.abc import Iterable, Iterator

from pipeline.settings.templates import template_name
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels
from warehouse.tables.schemas import Statistic

_TAGS = {"nouns": "NOUN", "pronouns": "PRON", "proper nouns": "PROPN", "verbs": "VERB", "adjectives": "ADJ"}


def _shares(topic: str, counts: dict[str, int], total: int) -> Iterator[Statistic]:
    if total:
        yield from (Statistic(topic=topic, name=f"% {name}", value=100 * n / total) for name, n in counts.items())


def caption_statistics(captions: Iterable[CaptionLabels]) -> Iterator[Statistic]:
    components, templates, tags = Counter(dict.fromkeys(COMPONENTS, 0)), Counter[str](), Counter[str]()
    total = entity_words = with_entities = with_people = 0
    for labels in captions:
        total += 1
        components.update(name for name, present in zip(COMPONENTS, labels.template, strict=True) if present)
        templates[template_name(labels.template)] += 1
        tags.update(labels.tags)
        entity_words += labels.entity_words
        with_entities += bool(labels.mentions)
        with_people += any(mention.label == "PERSON" for mention in labels.mentions)
    yield Statistic(topic="summary", name="captions", value=total)
    if total:
        yield Statistic(topic="summary", name="words in a caption", value=tags.total() / total)
    words = {f"of caption words that are {name}": tags[tag] for name, tag in _TAGS.items()}
    yield from _shares("summary", {**words, "of caption words that are named entities": entity_words}, tags.total())
    having = {"of captions with named entities": with_entities, "of captions with people's names": with_people}
    yield from _shares("summary", having, total)
    yield from _shares("components", components, total)
    yield from _shares("templates", dict(templates.most_common()), total)


def article_statistics(articles: Iterable[ArticleLabels]) -> Iterator[Statistic]:
    lengths = [labels.words for labels in articles]
    yield Statistic(topic="summary", name="articles", value=len(lengths))
    yield from length_statistics(lengths, "words")


def length_statistics(lengths: list[int], unit: str) -> Iterator[Statistic]:
    yield Statistic(topic="article_length", name=f"{unit} in an article", value=sum(lengths) / len(lengths))
    over = {f"over {limit} {unit}": sum(length > limit for length in lengths) for limit in (512, 1000)}
    yield from _shares("article_length", over, len(lengths))
