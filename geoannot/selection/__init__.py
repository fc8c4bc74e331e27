"""Selecting the rides and passes that may be published."""
