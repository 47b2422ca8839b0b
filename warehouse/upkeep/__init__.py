"""`joganic gc` and `joganic verify`."""
