"""The features that frozen encoders compute once, and the build that joins them to records."""
