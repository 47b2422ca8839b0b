"""Moved to `warehouse.tables.builds`."""

# ruff: noqa: F401
from warehouse.tables.builds import extra_columns, extra_value
