"""Moved to `warehouse.stages.manifest`."""

# ruff: noqa: F401
from warehouse.stages.manifest import blaming_damage, folder_damage
