"""Ingest: from a source in any format to records and articles."""
