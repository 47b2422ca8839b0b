"""Moved to `warehouse.items.store`."""

# ruff: noqa: F401
from warehouse.items.store import key_array, write_keys
