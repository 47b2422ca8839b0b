"""Trained runs, entity vectors and the entity predictor on disk."""
