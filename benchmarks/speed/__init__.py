"""The speed of our stages against other engines and against the stock baseline: `make bench`."""
