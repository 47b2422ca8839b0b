"""The writers, which turn a brief into candidate captions. `brief.py` says what a writer is given and returns."""
