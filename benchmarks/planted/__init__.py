"""Generated archives in which a word of each caption can be known through only one part of the paper's model."""
