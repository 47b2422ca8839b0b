"""GenerateCaptions: from a trained decoder to drafts that are checked, traced and steered."""
