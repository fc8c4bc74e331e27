"""Read GoPro recordings: videos, bare GPMF payloads and CSV exports.

`files` groups the files of a recording by name. `video` and `csv_export` decode a chapter to a `Telemetry`,
the former with `gpmf`, and both with `timing`. `telemetry` joins chapters, and `recording` calls them all.
"""
