"""Moved to `warehouse.atomic`."""

# ruff: noqa: F401
from warehouse.atomic import join_lease, leave_lease
