"""Estimate the surface of each section and edge from the vibration, photos and labels of all riders."""
