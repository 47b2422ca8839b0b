"""Scores on all of an archive's captions, each drafted by a run that has not seen its article."""
