"""ScoreCaptions: scores with intervals. `joganic score` and `compare` use the same metrics."""
