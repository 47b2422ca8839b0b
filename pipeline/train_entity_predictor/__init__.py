"""TrainEntityPredictor: a layer that predicts vectors for unknown entities (equation 3)."""
