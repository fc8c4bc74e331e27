"""Per-ride surface classification, from vibration and from photos."""
