"""The Luigi tasks: `luigi --module tasks TASK`."""

# ruff: noqa: F401
from pipeline.runtime.cores import tune_memory
from tasks.drafting import GenerateCaptions
from tasks.engine.options import check_command_line, configure_luigi
from tasks.engine.process import configure_logs
from tasks.engine.stage import Stage
from tasks.entities import TrainEntityPredictor, TrainWikipedia2Vec
from tasks.experiments import Ablation, CrossValidate, LearningCurve, PlanAblation
from tasks.features import BuildFeatures, EmbedEntities, EncodeArticles, EncodeImages, EncodePassages
from tasks.ingest import Ingest
from tasks.labels import LabelComponents
from tasks.photos import DownloadImages
from tasks.report import Report
from tasks.scoring import ScoreBaselines, ScoreCaptions
from tasks.training import TrainDecoder

globals().update(Stage.known)  # This adds the tasks that are made from an entry of `FEATURES`.
__all__ = sorted(Stage.known)

# `luigi --module tasks` runs none of our code but this import, so the process is set up here.
tune_memory()
configure_luigi()
configure_logs()
check_command_line(Stage.known)
