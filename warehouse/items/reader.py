"""Moved to `warehouse.frames`."""

# ruff: noqa: F401
from warehouse.frames import KINDS
