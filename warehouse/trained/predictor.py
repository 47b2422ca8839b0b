"""Moved to `warehouse.trained.knowledge_base`."""

# ruff: noqa: F401
from warehouse.trained.knowledge_base import (
    Layer,
    LinkedTexts,
    PredictorFigures,
    read_figures,
    read_layer,
    read_linked_texts,
    write_linked_texts,
    write_predictor,
)
