"""Report: one HTML file that needs no server."""

FINDINGS = "findings.json"  # in its output
