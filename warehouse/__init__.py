"""Everything on disk: paths, fingerprints, schemas, item stores and tables."""
