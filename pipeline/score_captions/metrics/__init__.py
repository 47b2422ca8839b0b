"""The metrics, one to a file. Each has a `measure`, which gives None where it does not apply."""
