"""The metrics, one to a file. `pipeline.score_captions.scorer.METRICS` lists them."""
