"""The knowledge base of word and entity vectors, and the predictor for entities that it lacks (section 4.3.1)."""
