"""The paper's variants, what running them costs, and their tables."""
