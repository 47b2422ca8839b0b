"""The Luigi tasks: `luigi --module tasks TASK`."""

from pipeline.cores import use_huge_pages
from tasks.ablation import Ablation, PlanAblation
from tasks.captions import GenerateCaptions, ScoreBaselines, ScoreCaptions, TrainDecoder
from tasks.command_line import check_command_line
from tasks.download import DownloadImages
from tasks.features import BuildFeatures, EncodeArticles, EncodeImages
from tasks.ingest import Ingest
from tasks.knowledge import EmbedEntities, TrainEntityPredictor, TrainWikipedia2Vec
from tasks.labels import LabelComponents
from tasks.logs import configure_logs
from tasks.options import configure_luigi
from tasks.report import Report

__all__ = [
    "Ablation",
    "BuildFeatures",
    "DownloadImages",
    "EmbedEntities",
    "EncodeArticles",
    "EncodeImages",
    "GenerateCaptions",
    "Ingest",
    "LabelComponents",
    "PlanAblation",
    "Report",
    "ScoreBaselines",
    "ScoreCaptions",
    "TrainDecoder",
    "TrainEntityPredictor",
    "TrainWikipedia2Vec",
]

use_huge_pages()
configure_luigi()
configure_logs()
check_command_line()
