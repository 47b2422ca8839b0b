"""Parquet tables and their columns."""
