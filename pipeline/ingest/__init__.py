"""Ingest: a format in `formats/` yields entries, `normalise` makes records of them, and `stage` writes the tables."""
