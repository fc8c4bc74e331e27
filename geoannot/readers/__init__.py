"""Decode input files into raw recordings and photos.

`discovery` lists the sources and their riders. `traversal` walks the archives, account exports and
multi-file recordings in a source, and `registry` selects a reader from `formats` for each file. `tabular`
parses the tables that several formats share. `geoannot.preprocessing` cleans the results.
"""
