"""Data types and array helpers that every stage shares. Nothing here accesses files."""
