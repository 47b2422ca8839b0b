"""Writes the report: one HTML file that needs no server, and its findings as JSON."""

FINDINGS = "findings.json"  # the file's name in the stage's output
