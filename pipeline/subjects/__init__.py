"""Who or what of its article a photo shows. No face is recognised."""
