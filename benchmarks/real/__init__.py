"""Accuracy on real recordings, with a plain baseline beside each figure.

Every module of this package except `datasets` defines ``measure_rows() -> list[dict]``, whose rows have the
keys in `COLUMN_NAMES`.
"""

COLUMN_NAMES = ("data", "measure", "geoannot", "baseline", "goal", "held out")
"""The keys of a row. "held out" names the data that chose none of the settings, or is "no"."""
