"""Inputs other than rides: IRI surveys, elevation rasters and road profiles.

`linear_referencing` locates lines, ways and edge intervals on the sections of a network. `survey` and
`elevation` read their files onto a network, and `profile` reads the input of ``geoannot iri``.
"""
