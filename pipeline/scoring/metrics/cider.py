"""CIDEr-D. Its weights come from the references being scored, and stay as they are in every resample."""

from pycocoevalcap.cider.cider_scorer import CiderScorer

from pipeline.scoring.metrics.base import Corpus, Tally, mean


def measure(corpus: Corpus) -> Tally:
    scorer = CiderScorer()
    for caption, reference in corpus.prepared():
        scorer.cook_append(caption, [reference])
    scorer.compute_doc_freq()  # `compute_score` would do both steps, but fails if no reference has a word
    return mean("cider", scorer.compute_cider(), column=True)
