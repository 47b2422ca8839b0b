"""LabelComponents: each caption's components and each article's entity mentions (section 3)."""
