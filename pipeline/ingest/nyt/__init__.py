"""Requests to the New York Times, and the cache of their replies."""
