"""Torch modules. Nothing here reads or writes a file."""
