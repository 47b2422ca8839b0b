"""TrainDecoder: training on the cache alone."""
