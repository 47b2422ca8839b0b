"""EmbedEntities: a vector for each entity mention of an article."""
