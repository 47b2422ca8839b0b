"""Item stores, and the formats of what they hold."""
