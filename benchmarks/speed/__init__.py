"""The speed of each stage against the stock baseline: `make bench`."""
