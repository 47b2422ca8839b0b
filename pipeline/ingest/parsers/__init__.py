"""Parsers that several source formats share."""
