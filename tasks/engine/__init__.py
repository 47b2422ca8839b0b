"""What all tasks share: fingerprints, the graph, options and logs."""
