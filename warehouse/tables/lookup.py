"""Moved to `warehouse.trained.names`."""

# ruff: noqa: F401
from warehouse.trained.names import caption_parts, name_in_tables, trained_run
