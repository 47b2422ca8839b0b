"""A metric: the share of drafts that are no longer than the published caption."""

from pipeline.plugin import Corpus, Tally, mean


def measure(corpus: Corpus) -> Tally:
    pairs = zip(corpus.captions, corpus.references, strict=True)
    return mean("fits_space", [len(caption) <= len(reference) for caption, reference in pairs])
