"""Moved to `warehouse.tables.schemas`."""

# ruff: noqa: F401
from warehouse.tables.schemas import RATINGS, SURVEY_KEY, Rating, SurveyFolder
