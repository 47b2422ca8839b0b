"""Stage outputs: their manifests, and how they are published."""
