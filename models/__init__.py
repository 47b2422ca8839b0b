"""The neural networks. Nothing here reads or writes a file."""
