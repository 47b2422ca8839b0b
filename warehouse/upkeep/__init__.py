"""`joganic gc`, `verify` and `forget`."""
