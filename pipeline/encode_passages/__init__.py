"""EncodePassages: what SigLIP says of an article, to be compared with what it says of a photo."""
