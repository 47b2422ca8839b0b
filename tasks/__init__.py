"""The Luigi tasks: `luigi --module tasks TASK`."""

from pipeline.support.runtime.cores import use_huge_pages
from tasks.ablation import Ablation, PlanAblation
from tasks.drafting import GenerateCaptions
from tasks.engine.logs import configure_logs
from tasks.engine.luigi_help import check_command_line
from tasks.engine.options import configure_luigi
from tasks.entities import EmbedEntities, TrainEntityPredictor, TrainWikipedia2Vec
from tasks.features import BuildFeatures, EncodeArticles, EncodeImages
from tasks.ingest import Ingest
from tasks.labels import LabelComponents
from tasks.photos import DownloadImages
from tasks.report import Report
from tasks.scoring import ScoreBaselines, ScoreCaptions
from tasks.training import TrainDecoder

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
