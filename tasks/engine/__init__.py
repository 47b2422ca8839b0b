"""What all tasks share: the base class, the options, and the log and signals."""
