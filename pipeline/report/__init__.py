"""Report: one HTML file that needs no server."""
