"""Serving the public map, and accepting volunteers' uploads."""
