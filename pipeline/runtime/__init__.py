"""Processes, threads, devices and clusters."""
