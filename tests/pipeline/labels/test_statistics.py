"""The figures of the paper's Tables 2, 5, 6 and 7, on labels that can be counted by eye."""

from pipeline.labels import article_statistics, caption_statistics
from warehouse.items.labels import COMPONENTS, ArticleLabels, CaptionLabels, Mention


def values(statistics):
    return {(row.topic, row.name): row.value for row in statistics}


def test_captions():
    person, day = Mention(0, 1, "PERSON", "A"), Mention(2, 3, "DATE", "B")
    captions = [
        CaptionLabels([person, day], ["PROPN", "PROPN", "VERB", "PROPN"], 3),
        *[CaptionLabels([Mention(0, 1, "ORG", "C")], ["PROPN", "NOUN"], 1)] * 2,
        CaptionLabels([], ["ADJ", "NOUN"], 0),
    ]
    words = {"nouns": 30, "pronouns": 0, "proper nouns": 50, "verbs": 10, "adjectives": 10, "named entities": 50}
    assert values(caption_statistics(captions)) == {
        ("summary", "captions"): 4,
        ("summary", "words in a caption"): 2.5,
        **{("summary", f"% of caption words that are {name}"): share for name, share in words.items()},
        ("summary", "% of captions with named entities"): 75,
        ("summary", "% of captions with people's names"): 25,
        **{("components", f"% {name}"): share for name, share in zip(COMPONENTS, (75, 25, 0, 0, 25), strict=True)},
        ("templates", "% who"): 50,
        ("templates", "% who+when+context"): 25,
        ("templates", "% none"): 25,
    }


def test_articles():
    assert values(article_statistics(ArticleLabels([], [], words) for words in (512, 513, 1000, 1975))) == {
        ("summary", "articles"): 4,
        ("article_length", "words in an article"): 1000,
        ("article_length", "% over 512 words"): 75,
        ("article_length", "% over 1000 words"): 25,
    }
