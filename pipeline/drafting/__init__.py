"""Turns a story and its photos into checked drafts. `drafter.py` has the one function that does so."""
