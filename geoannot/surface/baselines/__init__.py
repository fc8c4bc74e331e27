"""Reimplementations of published surface classifiers, for comparison with the built-in models."""
