"""Named entity embedding (section 4.3.1): Wikipedia2Vec, the entity predictor, and look-up."""
