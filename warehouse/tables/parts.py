"""Moved to `warehouse.tables.table`."""

# ruff: noqa: F401
from warehouse.tables.table import drafts_part, part_keys, part_name
