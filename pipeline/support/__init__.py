"""Code that belongs to no one stage."""
