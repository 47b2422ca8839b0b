"""TrainWikipedia2Vec: word and entity vectors, trained on a dump or imported (section 4.3.1)."""
