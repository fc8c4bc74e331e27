"""Derive repair priorities, totals and OSM tag suggestions from the published tables, without file access."""
