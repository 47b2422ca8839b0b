"""ScoreBaselines: the scores of captions that are copied from the article."""
