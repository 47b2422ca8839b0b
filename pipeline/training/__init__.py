"""Training a decoder on the cache alone."""
