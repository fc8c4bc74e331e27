"""One module for each family of file formats. `geoannot.readers.registry` selects among them."""
