"""EncodeArticles: a vector for each token of an article."""
