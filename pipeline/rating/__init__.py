"""Has people rate captions, as in the paper's appendix A.5."""
