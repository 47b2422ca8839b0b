"""Scores against the number of captions that a run has learned from."""
