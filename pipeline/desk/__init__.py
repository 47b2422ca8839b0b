"""Drafts for the photo desk: a spreadsheet, and XMP sidecars."""
