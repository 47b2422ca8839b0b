"""BuildFeatures: the tables that join each record to its labels and features."""
