"""From a run and features to checked drafts. Training uses it too, to learn how to choose among them."""
