"""Scores drafts against published captions, for the scoring tasks and for `joganic score` and `import`."""
