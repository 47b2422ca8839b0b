"""One plug-in of each kind for JoGANIC."""
