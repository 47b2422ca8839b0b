"""The metrics, one to a file. `pipeline.scoring.METRICS` lists them."""
