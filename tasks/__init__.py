"""The Luigi tasks: `luigi --module tasks TASK`."""

from pipeline.cores import use_huge_pages
from tasks.captions import GenerateCaptions, ScoreBaselines, ScoreCaptions, TrainDecoder
from tasks.download import DownloadImages
from tasks.features import BuildFeatures, EncodeArticles, EncodeImages
from tasks.ingest import Ingest
from tasks.knowledge import EmbedEntities, TrainEntityPredictor, TrainWikipedia2Vec
from tasks.labels import LabelComponents
from tasks.logs import configure_logs
from tasks.options import configure_luigi

__all__ = [
    "BuildFeatures",
    "DownloadImages",
    "EmbedEntities",
    "EncodeArticles",
    "EncodeImages",
    "GenerateCaptions",
    "Ingest",
    "LabelComponents",
    "ScoreBaselines",
    "ScoreCaptions",
    "TrainDecoder",
    "TrainEntityPredictor",
    "TrainWikipedia2Vec",
]

use_huge_pages()
configure_luigi()
configure_logs()
