"""ROUGE-L: the mean F-score of the longest common subsequence of words."""

from pycocoevalcap.rouge.rouge import Rouge

from pipeline.scoring.metrics.base import Corpus, Tally, mean


def measure(corpus: Corpus) -> Tally:
    values = [Rouge().calc_score([caption], [reference]) for caption, reference in corpus.prepared()]
    return mean("rouge_l", values, column=True)
