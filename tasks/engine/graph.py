"""Moved to `tasks.engine.stage`."""

# ruff: noqa: F401
from tasks.engine.stage import graph, needed_bytes
