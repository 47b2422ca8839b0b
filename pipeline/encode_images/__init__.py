"""EncodeImages: a grid of vectors for each photo."""
